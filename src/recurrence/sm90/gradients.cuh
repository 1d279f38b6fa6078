// gradients: a persistent grid over chunks and heads, which writes each input's gradient once.
//
//   M = lower(dO U^T)      N = -strictlower(dY U^T), the inverse's whole VJP      S dO^T      S dY^T      dS' U^T
//
// and from those dq, dk, db and dg as in chunked/key_gradients.cuh, and dv and dw from dY.
//
// Warps:  a warpgroup for each slab of K, sixteen channels to a warp. The first also makes M, and the last N. All of
//         them load, since the sums leave no registers for a warpgroup that would only do that.
// Shared: the value side dO | dY | U | S | dS', the key side q | k | g | b, then M | N | two Factors | TokenSums.
//         dq, dk and db go out through q, k and b.
#pragma once

#include "recurrence/chunked/gradient_steps.cuh"
#include "recurrence/sm90/wgmma.cuh"

namespace warpvet::recurrence::sm90 {

WARPVET_DEVICE Strip<Square> product_with_update(const Job& job, Swizzled left) {
  Strip<Square> sums{};
#pragma unroll 1
  for (int slab = 0; slab < job.problem.value_size / kSlab; ++slab) {
    begin(sums);
    product(sums, true, left.slab(slab).columns(), update_terms(job, slab));
    commit();
    await(sums);
  }
  return sums;
}

WARPVET_DEVICE KeyGradients products_with_states(const Job& job, int key_slab) {
  const Places& places = job.places;
  KeyGradients sums{};
#pragma unroll 1
  for (int slab = 0; slab < job.problem.value_size / kSlab; ++slab) {
    const auto state = state_tile(job, places.state, slab).slab(key_slab).rows();
    begin(sums.dq, sums.de, sums.c);
    product(sums.dq, true, state, tile_at<Swizzled>(places.d_o).slab(slab).columns());
    if constexpr (kErases) product(sums.de, true, state, tile_at<Swizzled>(places.d_y).slab(slab).columns());
    product(sums.c, true, state_tile(job, places.d_state, slab).slab(key_slab).rows(), update_terms(job, slab));
    commit();
    await(sums.dq, sums.de, sums.c);
  }
  return sums;
}

extern "C" __global__ __launch_bounds__(2 * kWarpgroup, 1) void gradients(const __grid_constant__ Job job) {
  const int band = warp_index();
  const int threads = blockDim.x;
  const Mbarrier value_side = mbarrier(job, 0);
  const Mbarrier key_side = mbarrier(job, 1);
  if (threadIdx.x == 0) {
    value_side.init(threads / 32);
    key_side.init(threads / 32);
  }
  __syncthreads();
  Rounds round(job);
  if (round) round.load_value_side(value_side, threadIdx.x, threads);
  for (; round; round.advance()) {
    round.load_key_side(key_side, threadIdx.x, threads);
    Writer writer;
    value_side.wait(round.number);
#pragma unroll 1
    for (int matrix = band / kBlocks; matrix < (kErases ? 2 : 1); matrix += threads / kWarpgroup) {
      const auto left = tile_at<Swizzled>(matrix == 0 ? job.places.d_o : job.places.d_y);
      store_pair_gradients(job, round.factors(), matrix == 1, band % kBlocks, product_with_update(job, left));
    }
    if constexpr (kErases) write_value_gradients(job, round.chunk, round.factors(), threads, writer);
    const float2 overlap = state_overlap(job, band);
    KeyGradients sums = products_with_states(job, band / kBlocks);
    __syncthreads();
    Rounds next = round;
    next.advance();
    if (next) next.load_value_side(value_side, threadIdx.x, threads);
    key_side.wait(round.number);
    write_key_gradients(job, round, band, sums, overlap, writer);
    fence_for_async();
    __syncthreads();
  }
}

}  // namespace warpvet::recurrence::sm90
