// gradients, for a gate on each channel: a persistent grid over chunks and heads, which writes each gradient once.
//
//   M = lower(dO U^T)      N = -strictlower(dY U^T), the inverse's whole VJP      S dO^T      S dY^T      dS' U^T
//
// and from those dq, dk, db and dg as in chunked/key_gradients.cuh, and dv and dw from dY.
//
// Warps:  a warpgroup for each slab of K, sixteen channels to a warp. The first also makes M, and the last N. Then one
//         that helps, as in chunked/gradient_helpers.cuh.
// Shared: the key side q | k | g | b, the value side dO | dY | U | S | dS', then M | N | two Factors | TokenSums.
//         dq, dk, dg and db go out through the key side.
#pragma once

#include "recurrence/chunked/gradient_steps.cuh"
#include "recurrence/sm90/wgmma.cuh"

namespace warpvet::recurrence::sm90 {

WARPVET_DEVICE Mbarrier values_done(const Job& job) { return mbarrier(job, kFirstFreeBarrier); }

WARPVET_DEVICE Strip<Square> product_with_update(const Job& job, Swizzled left) {
  Strip<Square> sums{};
  over_slabs(
      job.problem.value_size,
      [&](int slab) { product(sums, true, left.slab(slab).columns(), update_terms(job, slab)); }, sums);
  return sums;
}

WARPVET_DEVICE KeyGradients products_with_states(const Job& job, int key_slab) {
  const Places& places = job.places;
  KeyGradients sums{};
  const auto add = [&](int slab) {
    const auto state = state_tile(job, places.state, slab).slab(key_slab).rows();
    product(sums.dq, true, state, tile_at<Swizzled>(places.d_o).slab(slab).columns());
    if constexpr (kErases) product(sums.de, true, state, tile_at<Swizzled>(places.d_y).slab(slab).columns());
    product(sums.c, true, state_tile(job, places.d_state, slab).slab(key_slab).rows(), update_terms(job, slab));
  };
  over_slabs(job.problem.value_size, add, sums.dq, sums.de, sums.c);
  return sums;
}

WARPVET_DEVICE void differentiate(const Job& job, int band) {
  for (Rounds round(job); round; round.advance()) {
    values_filled(job).wait(round.number);
#pragma unroll 1
    for (int matrix = band / kBlocks; matrix < (kErases ? 2 : 1); matrix += job.problem.key_size / kSlab) {
      const auto left = tile_at<Swizzled>(matrix == 0 ? job.places.d_o : job.places.d_y);
      store_pair_gradients(job, round.factors(), matrix == 1, band % kBlocks, product_with_update(job, left));
    }
    const float2 overlap = state_overlap(job, band);
    KeyGradients sums = products_with_states(job, band / kBlocks);
    fence_for_async();
    values_done(job).arrive_as_warp();
    values_done(job).wait(round.number);
    write_key_gradients(job, round, band, sums, overlap);
  }
}

extern "C" __global__ __launch_bounds__(3 * kWarpgroup, 1) void gradients(const __grid_constant__ Job job) {
  const int bands = job.problem.key_size / kBand;
  if (threadIdx.x == 0) {
    init_gradient_barriers(job, kWarpgroup / 32);
    values_done(job).init_for_warps(bands);
  }
  take_roles(
      bands, [&](int band) { differentiate(job, band); },
      [&](Team team) { help_with_gradients(job, team, [&](int round) { values_done(job).wait(round); }); });
}

}  // namespace warpvet::recurrence::sm90
