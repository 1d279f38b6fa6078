// prepare: a block for each chunk and head, which writes the chunk's Record as math/record.cuh describes it.
//
// Warps:  four, with sixteen tokens each. The last also gathers the scalars.
#pragma once

#include "recurrence/backends/chunked/loader.cuh"
#include "recurrence/backends/chunked/record_steps.cuh"

namespace warpvet::recurrence::chunked {

/// On a multiprocessor, where one loads while another works.
inline constexpr int kPreparingBlocks = kGate == Gate::channel ? 2 : 4;

/// `undecayed_pairs` gives q k^T and k k^T, for a gate that has no channels.
template <class Products>
WARPVET_DEVICE void prepare_chunk(const Job& job, Products undecayed_pairs) {
  if (job.is_idle()) return;
  auto& storage = shared_storage<PrepareStorage<kConfig>>();
  const Chunk chunk = job.chunk(blockIdx.x);
  if (chunk.rows <= 0) return;
  Record& record = record_of(job, chunk);
  Factors& factors = storage.factors;
  const int band = warp_index();
  if (threadIdx.x == 0) Mbarrier(storage.filled).init_for_warps(kBlocks);
  __syncthreads();
  const Copies copies{chunk, Team::of_warpgroup()};
  copies.load(storage.filled, [&](const auto& mover) { load_key_side(job, mover, storage.inputs); });
  if (band == kBlocks - 1) publish_scalars(factors, scrubbed(job, read_scalars(job, chunk)));
  Mbarrier(storage.filled).wait(0);
  measure_norms(factors, view(storage.inputs.q), view(storage.inputs.k), job.problem.normalises);
  const DecayedTiles decayed{view(storage.inputs.q), view(storage.inputs.k),
                             kErase == Erase::channel ? view(storage.inputs.b) : view(storage.erasing),
                             view(storage.inputs.g), record.factors.decay};
  const PairSums sums = kGate == Gate::channel ? ChannelPairs(storage.exchanges, band).add(decayed, kKeys).sums()
                                               : undecayed_pairs(storage).lower(band);
  if constexpr (kGate == Gate::channel) fence_for_async();
  __syncthreads();
  const bool stores_tiles = kGate == Gate::channel && threadIdx.x == kWarpgroup - 1;
  if (stores_tiles) {
    store_bytes(&record.reading, decayed.q.address, sizeof record.reading);
    if constexpr (kErases) store_bytes(&record.erasing, decayed.b.address, sizeof record.erasing);
    store_bytes(&record.writing, decayed.k.address, sizeof record.writing);
  }
  __syncwarp();
  write_record(job, chunk, factors, sums, *storage.erasures);
  if (stores_tiles) wait_for_bulk_stores();
}

}  // namespace warpvet::recurrence::chunked
