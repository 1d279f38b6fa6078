// prepare: a block for each chunk and head.
//
//   A_ij = scale sum_d q_id k_jd D_ijd (i >= j)      L_ij = sum_d e_id k_jd D_ijd (i > j)      T = (I + L)^-1
//
// Warps:  one warpgroup, sixteen tokens i to a warp. The last also gathers the scalars, and the first two invert.
// Shared: q | k | g | b | Factors | L^T | two BlockExchanges, as far as the member has them.
// Global: writes the chunk's Record.
#pragma once

#include "recurrence/chunked/loader.cuh"
#include "recurrence/chunked/prepare_steps.cuh"
#include "recurrence/sm90/wgmma.cuh"

namespace warpvet::recurrence::sm90 {

WARPVET_DEVICE PairSums undecayed_pairs(const Job& job) {
  PairSums sums{};
#pragma unroll 1
  for (int slab = 0; slab < job.problem.key_size / kSlab; ++slab) {
    const auto keys = tile_at<Swizzled>(job.places.k).slab(slab).columns();
    begin(sums.reading, sums.erasing);
    product(sums.reading, true, tile_at<Swizzled>(job.places.q).slab(slab).columns(), keys);
    if constexpr (kErases) product(sums.erasing, true, keys, keys);
    commit();
    await(sums.reading, sums.erasing);
  }
  return sums;
}

extern "C" __global__ __launch_bounds__(kPreparingThreads, kGate == Gate::channel ? 2 : 4) void prepare(
    const __grid_constant__ Job job) {
  const Chunk chunk = job.chunk(blockIdx.x);
  if (chunk.rows <= 0) return;
  const int band = warp_index();
  const Mbarrier filled = mbarrier(job, 0);
  if (threadIdx.x == 0) filled.init(kBlocks);
  __syncthreads();
  const Loader loader(job, chunk, filled, threadIdx.x, kPreparingThreads);
  loader.key_side();
  loader.finish();
  if (band == kBlocks - 1) gather_scalars(job, chunk);
  filled.wait(0);
  measure_norms(job);
  record_chunk(job, chunk, band, kGate == Gate::channel ? ChannelPairs(job, chunk, band).sum() : undecayed_pairs(job));
}

}  // namespace warpvet::recurrence::sm90
