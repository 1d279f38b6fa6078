// forward_scan and reverse_scan: a block for each sequence and head, or for each slab of V when those are few.
//
//   forward   U = T (w*v - (e*E) S)              O = (q*E) S + A U        S' = E_last*S + (k*R)^T U
//   reverse   dY = T^T (A^T dO + (k*R) dS')      dS = E_last*dS' + (q*E)^T dO - (e*E)^T dY
//
// All of it is transposed, so that each result is the next product's left operand and never leaves the registers.
//
// Warps:  a warpgroup for each slab of V, which holds its part of the state in fp32; then one that loads.
// Shared: a ring of stages, each q | k | v | w | Record, or with dO for v and w. Then a tile that O or dY leaves by.
// Global: writes O, and S^T and U^T for each chunk; in reverse, dY in the place of dv, and dS'^T for each chunk.
#pragma once

#include "recurrence/chunked/scan_steps.cuh"
#include "recurrence/sm90/wgmma.cuh"

namespace warpvet::recurrence::sm90 {

template <int kSlabs>
WARPVET_DEVICE void state_product(Strip<Square>& sums, const Strip<Packed> (&state)[kSlabs], Stage::Keys keys) {
  WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab)
    product(sums, slab > 0, state[slab], keys.slab(slab).columns());
}

template <int kSlabs>
WARPVET_DEVICE void add_to_state(Strip<Square> (&state)[kSlabs], const Strip<Packed>& values, Stage::Keys keys) {
  WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) product(state[slab], true, values, keys.slab(slab).rows());
}

/// Starts to multiply by the inverse, in place.
template <class Inverse>
WARPVET_DEVICE void solve(Strip<Square>& values, const Inverse& inverse) {
  Strip<Packed> high = pack(values);
  Strip<Packed> low = kSolvesInTwoParts ? rounded_off(values) : high;
  if constexpr (kSolvesInTwoParts) pin(low);
  begin(high, values);
  product(values, false, high, inverse);
  if constexpr (kSolvesInTwoParts) product(values, true, low, inverse);
  commit();
}

template <int kSlabs>
WARPVET_DEVICE void forward_step(const Job& job, ValueBand& band, const Chunk& chunk, const Stage& stage,
                                 Strip<Square> (&state)[kSlabs], Strip<Packed> (&entering)[kSlabs]) {
  const Factors& factors = stage.factors();
  Strip<Square> o{};
  Strip<Square> u{};
  begin(entering, o, u, state);
  if constexpr (kErases) state_product(u, entering, stage.erasing());
  state_product(o, entering, stage.reading());
  commit();
  WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) band.keep_state(job.states, chunk, slab, entering[slab]);
  await(o, u);
  Strip<Packed> update;
  Strip<Packed> written;
  if constexpr (kErases) {
    u = band.residual(stage, u);
    solve(u, stage.inverse().rows());
    scale_columns(o, factors.reading);
    await(u);
    update = pack(u);
    written = scaled(u, factors.writing);
  } else {
    scale_columns(o, factors.reading);
    update = band.load(stage.v());
    written = scaled(update, factors.writing);
  }
  begin(update, written, o, state);
  product(o, true, update, stage.pairs().columns());
  commit();
  add_to_state(state, written, stage.writing());
  commit();
  if constexpr (kErases) band.keep_update(chunk, update);
  await<1>(o);
  band.write(o, job.out.o, chunk);
  await(state);
}

template <int kSlabs>
WARPVET_DEVICE void reverse_step(const Job& job, ValueBand& band, const Chunk& chunk, const Stage& stage,
                                 Strip<Square> (&state)[kSlabs], Strip<Packed> (&entering)[kSlabs]) {
  const Factors& factors = stage.factors();
  Strip<Square> d_y{};
  begin(entering, d_y, state);
  state_product(d_y, entering, stage.writing());
  commit();
  WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) band.keep_state(job.d_states, chunk, slab, entering[slab]);
  Strip<Packed> d_o = band.load(stage.d_o());
  Strip<Packed> read = scaled(d_o, factors.reading);
  await(d_y);
  scale_columns(d_y, factors.writing);
  begin(d_o, read, d_y, state);
  product(d_y, true, d_o, stage.pairs().rows());
  commit();
  add_to_state(state, read, stage.reading());
  commit();
  await<1>(d_y);
  if constexpr (kErases) {
    solve(d_y, stage.inverse().columns());
    await(d_y, state);
    Strip<Packed> erased = erased_gradient(d_y, factors);
    begin(erased, state);
    add_to_state(state, erased, stage.erasing());
    commit();
  }
  band.write(d_y, job.d_in.v, chunk);
  await(state);
}

template <Direction kDirection, int kSlabs>
WARPVET_DEVICE void scan_band(const Job& job, const Course& course, int index) {
  constexpr bool kIsForward = kDirection == Direction::forward;
  ValueBand band(job, course, index);
  Strip<Square> state[kSlabs];
  WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) {
    state[slab] = band.read_state(kIsForward ? job.problem.in.initial_state : job.out.final_state, slab);
  }
  Stage stage(job);
  for (int step = 0; step < course.chunks; ++step, stage.advance()) {
    const Chunk chunk = course.chunk<kDirection>(job, step);
    Strip<Packed> entering[kSlabs];
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) entering[slab] = pack(state[slab]);
    stage.wait_until_filled();
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) decay_state(state[slab], slab, stage.factors());
    if constexpr (kIsForward) forward_step(job, band, chunk, stage, state, entering);
    if constexpr (!kIsForward) reverse_step(job, band, chunk, stage, state, entering);
    stage.release();
  }
  WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) {
    band.write_state(kIsForward ? job.out.final_state : job.d_in.initial_state, slab, state[slab]);
  }
  band.report();
}

template <Direction kDirection, int kSlabs>
WARPVET_DEVICE void scan(const Job& job) {
  const int warp = warp_index();
  const int bands = kBlocks * job.slabs;
  if (threadIdx.x == 0) Stage::init_ring(job, kWarpgroup / 32, bands);
  __syncthreads();
  // A block starts with 168 registers a thread, and two that scan with one that loads come to as many.
  if (warp >= bands) {
    give_up_registers<56>();
    fill_stages<kDirection>(job, Course(job), threadIdx.x % kWarpgroup, kWarpgroup);
  } else {
    claim_registers<224>();
    scan_band<kDirection, kSlabs>(job, Course(job), warp);
  }
}

WARPVET_SCAN_KERNELS(scan)

}  // namespace warpvet::recurrence::sm90
