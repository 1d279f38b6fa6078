// prepare, as chunked/prepare.cuh describes it, with tcgen05 for q k^T and k k^T.
//
// Tensor memory: q k^T | k k^T, 128 columns, so that four blocks share a multiprocessor's.
#pragma once

#include "recurrence/backends/chunked/prepare.cuh"
#include "recurrence/device/sm100/tcgen05.cuh"

namespace warpvet::recurrence::sm100 {

struct PairColumns {
  static constexpr u32 kReading = 0;
  static constexpr u32 kErasing = kReading + kSumColumns;
  static constexpr u32 kEnd = kErasing + kSumColumns;
  static_assert(kEnd * kPreparingBlocks <= kTensorColumns);
};

WARPVET_DEVICE PairStrips undecayed_pairs(const PrepareStorage<kConfig>& storage) {
  const int warp = warp_index();
  Handover done(storage.multiplied);
  if (threadIdx.x == 0) done.init_for_products();
  const u32 memory = allocate_columns<PairColumns::kEnd>(storage.tensor_memory);
  if (warp == 0 && is_elected()) {
    const TensorCore core(memory, 1);
#pragma unroll 1
    for (int slab = 0; slab < kKeySlabs; ++slab) {
      const auto keys = view(storage.inputs.k).slab(slab).columns();
      core.product(PairColumns::kReading, slab > 0, view(storage.inputs.q).slab(slab).columns(), keys);
      if constexpr (kErases) core.product(PairColumns::kErasing, slab > 0, keys, keys);
    }
    done.signal_after_products();
  }
  done.wait_as_warp();
  const Lanes lanes(memory, warp, 1);
  const PairStrips sums{lanes.load(PairColumns::kReading),
                        kErases ? lanes.load(PairColumns::kErasing) : Strip<Fragment>{}};
  free_columns<PairColumns::kEnd>(memory, kBlocks);
  return sums;
}

}  // namespace warpvet::recurrence::sm100
