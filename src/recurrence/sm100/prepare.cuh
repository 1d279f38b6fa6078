// prepare, as chunked/prepare.cuh describes it, with tcgen05 for q k^T and k k^T.
//
// Tensor memory: q k^T | k k^T, 128 columns, so that four blocks share a multiprocessor's.
#pragma once

#include "recurrence/chunked/prepare.cuh"
#include "recurrence/sm100/tcgen05.cuh"

namespace warpvet::recurrence::sm100 {

struct PairColumns {
  static constexpr u32 kReading = 0;
  static constexpr u32 kErasing = kReading + kSumColumns;
  static constexpr u32 kEnd = kErasing + kSumColumns;
  static_assert(kEnd * kPreparingBlocks <= kTensorColumns);
};

WARPVET_DEVICE PairSums undecayed_pairs(const Job& job) {
  const int warp = warp_index();
  Handover done(job, 1);
  if (threadIdx.x == 0) done.init_for_products();
  const TensorMemory<PairColumns::kEnd> memory(job);
  if (warp == 0 && is_elected()) {
    const TensorCore core(memory.address, 1);
#pragma unroll 1
    for (int slab = 0; slab < job.problem.key_size / kSlab; ++slab) {
      const auto keys = tile_at<Swizzled>(job.places.k).slab(slab).columns();
      core.product(PairColumns::kReading, slab > 0, tile_at<Swizzled>(job.places.q).slab(slab).columns(), keys);
      if constexpr (kErases) core.product(PairColumns::kErasing, slab > 0, keys, keys);
    }
    done.signal_after_products();
  }
  done.wait_as_warp();
  const Lanes lanes(memory.address, warp, 1);
  const PairSums sums{lanes.load(PairColumns::kReading), kErases ? lanes.load(PairColumns::kErasing) : Strip<Square>{}};
  memory.free(kBlocks);
  return sums;
}

extern "C" __global__ __launch_bounds__(kPreparingThreads,
                                        kPreparingBlocks) void prepare(const __grid_constant__ Job job) {
  prepare_chunk(job, [&] { return undecayed_pairs(job); });
}

}  // namespace warpvet::recurrence::sm100
