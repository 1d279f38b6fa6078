// The first and the last step of making a chunk's Record.
#pragma once

#include "recurrence/backends/chunked/slabs.cuh"
#include "recurrence/math/record.cuh"

namespace warpvet::recurrence::chunked {

/// With no branch, which the compiler would make, and find the address anew within it.
WARPVET_DEVICE float read_or_zero(const float* from, bool exists) {
  float value = 0;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.f32 %0, [%1]; }"
               : "+f"(value)
               : "l"(from), "r"(int{exists}));
  return value;
}

/// By one warp. A member with no gate may run in the kernels for a scalar one, and reads zeros.
WARPVET_DEVICE TokenScalars read_scalars(const Job& job, const Chunk& chunk) {
  const auto pair = [&](const Rows& rows) {
    const float* first = rows.at<float>(chunk.batch, chunk.first + 2 * lane(), chunk.head);
    const int left = rows.data == nullptr ? 0 : chunk.rows - 2 * lane();
    return float2{read_or_zero(first, left > 0), read_or_zero(first + rows.token_stride, left > 1)};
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

/// All but its decayed tiles, to global memory, by a block of four warps. `factors` has the scalars and the norms.
WARPVET_DEVICE void write_record(const Job& job, const Chunk& chunk, const Factors& factors, const PairSums& sums,
                                 Erasures& erasures) {
  Record& record = record_of(job, chunk);
  const int band = warp_index();
  if (const int token = threadIdx.x; token < kChunk) {
    record.factors.query_norm[token] = factors.query_norm[token];
    record.factors.key_norm[token] = factors.key_norm[token];
    record.factors.log2_decay[token] = factors.log2_decay[token];
    record.factors.beta[token] = factors.beta[token];
    derive_factors(record.factors, factors, token, chunk.rows, job.problem.scale);
  }
  if constexpr (!kScansPair) store_pairs(record.pairs.bytes, factors, band, sums.reading, job.problem.scale);
  if constexpr (kErases) record_inverse(record, factors, band, sums.erasing, erasures);
}

}  // namespace warpvet::recurrence::chunked
