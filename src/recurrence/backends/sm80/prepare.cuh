// prepare: a block for each chunk and head, which writes the chunk's Record as math/record.cuh describes it.
//
// Warps:  four, with sixteen tokens each. All of them load, and the last also gathers the scalars. While one block
//         waits for its tiles, others on the multiprocessor work.
#pragma once

#include "recurrence/backends/chunked/record_steps.cuh"
#include "recurrence/backends/sm80/copier.cuh"

namespace warpvet::recurrence::sm80 {

static_assert(sizeof(PrepareStorage<kConfig>) <= kMostSharedBytes);

WARPVET_DEVICE void prepare_chunk(const Job& job) {
  constexpr int kSlabs = PrepareStorage<kConfig>::kSlabs;
  if (job.is_idle()) return;
  auto& storage = shared_storage<PrepareStorage<kConfig>>();
  const Chunk chunk = job.chunk(blockIdx.x);
  if (chunk.rows <= 0) return;
  Record& record = record_of(job, chunk);
  auto& inputs = storage.inputs;
  const int band = warp_index();
  Norms norms(job.problem.normalises);
  ChannelPairs pairs(storage.exchanges, band);
#pragma unroll 1
  for (int first = 0; first < kKeySlabs; first += kSlabs) {
    if (!kScansPair || job.problem.normalises) load_key_side(job, Copier<kWarpgroup>{chunk}, inputs, first);
    if (first == 0 && band == kBlocks - 1) publish_scalars(storage.factors, scrubbed(job, read_scalars(job, chunk)));
    wait_for_pieces();
    __syncthreads();
    norms.add(view(inputs.q), view(inputs.k), kSlabs * kSlab);
    if constexpr (kGate == Gate::channel) {
      const auto& erasing = [&]() -> auto& {
        if constexpr (kErase == Erase::channel) return inputs.b;
        if constexpr (kErase != Erase::channel) return storage.erasing;
      }();
      pairs.add({view(inputs.q), view(inputs.k), view(erasing), view(inputs.g), record.factors.decay + first * kSlab},
                kSlab);
      __syncthreads();
      const Unloader<kWarpgroup> unloader{chunk};
      unloader.whole(record.reading.bytes + first * kSlabBytes, inputs.q);
      unloader.whole(record.erasing.bytes + first * kSlabBytes, erasing);
      unloader.whole(record.writing.bytes + first * kSlabBytes, inputs.k);
      __syncthreads();
    }
  }
  norms.publish(storage.factors);
  PairSums sums{};
  if constexpr (kGate == Gate::channel) {
    sums = pairs.sums();
  } else if constexpr (!kScansPair) {
    sums = pairs_by_warp(view(inputs.q), view(inputs.k), band).lower(band);
  }
  __syncthreads();
  write_record(job, chunk, storage.factors, sums, *storage.erasures);
}

}  // namespace warpvet::recurrence::sm80
