// prepare, as chunked/prepare.cuh describes it, with wgmma for q k^T and k k^T.
#pragma once

#include "recurrence/chunked/prepare.cuh"
#include "recurrence/sm90/wgmma.cuh"

namespace warpvet::recurrence::sm90 {

WARPVET_DEVICE PairSums undecayed_pairs(const Job& job) {
  PairSums sums{};
  const auto add = [&](int slab) {
    const auto keys = tile_at<Swizzled>(job.places.k).slab(slab).columns();
    product(sums.reading, true, tile_at<Swizzled>(job.places.q).slab(slab).columns(), keys);
    if constexpr (kErases) product(sums.erasing, true, keys, keys);
  };
  over_slabs(job.problem.key_size, add, sums.reading, sums.erasing);
  return sums;
}

extern "C" __global__ __launch_bounds__(kPreparingThreads,
                                        kPreparingBlocks) void prepare(const __grid_constant__ Job job) {
  prepare_chunk(job, [&] { return undecayed_pairs(job); });
}

}  // namespace warpvet::recurrence::sm90
