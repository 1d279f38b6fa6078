// prepare: a block for each chunk and head, which writes the chunk's Record as math/record.cuh describes it.
//
// Warps:  four, with sixteen tokens each. The last also gathers the scalars.
#pragma once

#include "recurrence/backends/chunked/loader.cuh"
#include "recurrence/math/record.cuh"

namespace warpvet::recurrence::chunked {

/// On a multiprocessor, where one loads while another works.
inline constexpr int kPreparingBlocks = kGate == Gate::channel ? 2 : 4;

/// By one warp.
WARPVET_DEVICE TokenScalars read_scalars(const Job& job, const Chunk& chunk) {
  const auto pair = [&](const Rows& rows) {
    const auto scalar = [&](int token) {
      return token < chunk.rows ? *rows.at<float>(chunk.batch, chunk.first + token, chunk.head) : 0.0F;
    };
    return float2{scalar(2 * lane()), scalar(2 * lane() + 1)};
  };
  return {kGate == Gate::scalar ? pair(job.problem.in.g) : float2{},
          kErase == Erase::scalar ? pair(job.problem.in.b) : float2{}};
}

/// Apart from the read, so that a scan need not wait for it.
WARPVET_DEVICE TokenScalars scrubbed(const Job& job, const TokenScalars& given) {
  if (!job.scrubs()) return given;
  const auto finite = [](float beta) { return isfinite(beta) ? beta : 0.0F; };
  return {{gate_or_zero(given.gates.x), gate_or_zero(given.gates.y)}, {finite(given.betas.x), finite(given.betas.y)}};
}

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
  load_key_side(job, Loader(chunk, storage.filled, {thread_in_warpgroup(), kWarpgroup}), storage.inputs);
  if (band == kBlocks - 1) publish_scalars(factors, scrubbed(job, read_scalars(job, chunk)));
  Mbarrier(storage.filled).wait(0);
  measure_norms(factors, view(storage.inputs.q), view(storage.inputs.k), job.problem.normalises);
  const DecayedTiles decayed{view(storage.inputs.q), view(storage.inputs.k),
                             kErase == Erase::channel ? view(storage.inputs.b) : view(storage.erasing),
                             view(storage.inputs.g), record.factors.decay};
  const PairSums sums =
      kGate == Gate::channel ? ChannelPairs(decayed, storage.exchanges, band).sum() : undecayed_pairs(storage);
  if constexpr (kGate == Gate::channel) fence_for_async();
  __syncthreads();
  const bool stores_tiles = kGate == Gate::channel && threadIdx.x == kWarpgroup - 1;
  if (stores_tiles) {
    store_bytes(&record.reading, decayed.q.address, sizeof record.reading);
    if constexpr (kErases) store_bytes(&record.erasing, decayed.b.address, sizeof record.erasing);
    store_bytes(&record.writing, decayed.k.address, sizeof record.writing);
  }
  __syncwarp();
  if (const int token = threadIdx.x; token < kChunk) {
    record.factors.query_norm[token] = factors.query_norm[token];
    record.factors.key_norm[token] = factors.key_norm[token];
    record.factors.log2_decay[token] = factors.log2_decay[token];
    record.factors.beta[token] = factors.beta[token];
    derive_factors(record.factors, factors, token, chunk.rows, job.problem.scale);
  }
  record_pairs(record, factors, band, sums.reading, job.problem.scale);
  if constexpr (kErases) record_inverse(record, factors, band, sums.erasing, *storage.erasures);
  if (stores_tiles) wait_for_bulk_stores();
}

}  // namespace warpvet::recurrence::chunked
