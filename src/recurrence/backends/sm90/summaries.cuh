// forward_summaries: a segment's Z and P in one block, so that its records are made once. A block for each cut and
// head.
//
//   Z' = E_last*Z + (k*R)^T T beta (v - (k*E) Z)        P' = E_last*P - (k*R)^T T beta (k*E) P
//
// Warps:  as in fused/scan.cuh. Each worker has a band of Z and a band of P, and takes them in turn.
#pragma once

#include "recurrence/backends/sm90/cores.cuh"
// This needs the one above.
#include "recurrence/backends/fused/scan.cuh"

namespace warpvet::recurrence::sm90 {

/// `residual` gives Y from the product of the state and the keys.
template <class Residual>
WARPVET_DEVICE void summarise_chunk(const Stage<Direction::forward>& stage, State& state, Residual residual) {
  Strip<Fragment> u{};
  state.multiply_in_turn(u, stage.erasing(), [](int, const Strip<Packed>&) {});
  u = residual(u);
  solve(u, stage.inverse().rows());
  state.decay(stage.factors());
  await(u);
  Strip<Packed> written = scaled(u, stage.factors().writing);
  begin(written, state.sums);
  state.add(written, stage.writing());
  commit();
  await(state.sums);
}

WARPVET_DEVICE void summarise_band(const Job& job, int warp) {
  // Found afresh after the scan, which has no registers to spare.
  const auto with_band = [&](bool is_transition, auto use) {
    WorkItem<Direction::forward> item(job, Pass::states);
    item.is_transition = is_transition;
    ValueBand band(job, item, warp);
    use(band);
    band.report();
  };
  State z, p;
  with_band(false, [&](const auto& band) { z.read(band); });
  with_band(true, [&](const auto& band) { p.read(band); });
  const WorkItem<Direction::forward> item(job, Pass::states);
  const ValueBand band(job, item, warp);
  Stage<Direction::forward> stage;
#pragma unroll 1
  for (int left = item.chunks(); left > 0; --left, stage.advance()) {
    const Factors& factors = stage.factors();
    stage.wait_until_filled();
    stage.wait_until_prepared();
    summarise_chunk(stage, z, [&](const Strip<Fragment>& recalled) { return band.residual(stage, recalled); });
    summarise_chunk(stage, p, [&](const Strip<Fragment>& recalled) {
      return strip_of([&](int at) { return -recalled[at] * columns(factors.erasing, at) * columns(factors.beta, at); });
    });
    stage.release();
  }
  with_band(false, [&](auto& values) { z.write(values); });
  with_band(true, [&](auto& values) { p.write(values); });
}

WARPVET_DEVICE void summarise(const Job& job) {
  const auto find_item = [&] { return WorkItem<Direction::forward>(job, Pass::states); };
  if (!find_item().exists()) return;
  const int bands = kBlocks * job.slabs;
  if (threadIdx.x == 0) Stage<Direction::forward>::init_ring(kBlocks, bands);
  take_roles<kBlockSlabs, 88>(
      bands, [&](int warp) { summarise_band(job, warp); },
      [&](Team team) { fused::prepare_stages<Pass::states, false>(job, find_item(), team); });
}

}  // namespace warpvet::recurrence::sm90
