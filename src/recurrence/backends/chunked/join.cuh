// join: where `gradients` took K in parts, what needs the sums over all of them. A block for each chunk and head.
//
//   dbeta and a scalar dg are the sums of the parts' shares        dq -= q (q . dq) / |q|^2 under l2norm, and dk alike
//
// Warps:  each takes every eighth token, with eight channels to a lane.
#pragma once

#include "recurrence/backends/chunked/writer.cuh"

namespace warpvet::recurrence::chunked {

WARPVET_DEVICE void join_parts(const Job& job) {
  constexpr int kWarps = kJoiningThreads / 32;
  if (job.is_idle()) return;
  const Problem& problem = job.problem;
  const Chunk chunk = job.chunk(blockIdx.x);
  if (chunk.rows <= 0) return;
  const auto total = [&](float(PartSums::* shares)[kChunk], int token) {
    float sum = 0;
    WARPVET_UNROLLED (int part = 0; part < kKeyParts; ++part)
      sum += (job.part_sums[chunk.index * kKeyParts + part].*shares)[token];
    return sum;
  };
  Writer writer;
  if (const int token = threadIdx.x; token < kChunk) {
    if constexpr (kErase == Erase::scalar) writer.store_scalar(job.d_in.b, chunk, token, total(&PartSums::beta, token));
    if constexpr (kGate == Gate::scalar) writer.store_scalar(job.d_in.g, chunk, token, total(&PartSums::gate, token));
  }
  const auto remove_radial_part = [&](const Rows& inputs, const Rows& gradients, float(PartSums::* shares)[kChunk]) {
    const auto token_of = [](int at) -> int { return threadIdx.x / 32 + at * kWarps; };
    const auto piece = [&](const Rows& rows, int at, int head) -> Packed& {
      return reinterpret_cast<Packed*>(rows.at<Half>(chunk.batch, chunk.first + token_of(at), head))[lane()];
    };
    // All are read before any is written, so that the reads overlap.
    Packed results[kChunk / kWarps] = {};
    WARPVET_UNROLLED (int at = 0; at < kChunk / kWarps; ++at) {
      if (token_of(at) >= chunk.rows) continue;
      const Fragment input = unpack(Packed{piece(inputs, at, problem.key_head(chunk.head))});
      const Fragment gradient = unpack(Packed{piece(gradients, at, chunk.head)});
      results[at] = writer.checked(pack(gradient - input * Fragment::filled(total(shares, token_of(at)))));
    }
    WARPVET_UNROLLED (int at = 0; at < kChunk / kWarps; ++at) {
      if (token_of(at) < chunk.rows) piece(gradients, at, chunk.head) = results[at];
    }
  };
  if (problem.normalises && 8 * lane() < problem.key_size) {
    remove_radial_part(problem.in.q, job.d_in.q, &PartSums::along_query);
    remove_radial_part(problem.in.k, job.d_in.k, &PartSums::along_key);
  }
  writer.report(job, chunk.sequence, chunk.head);
}

}  // namespace warpvet::recurrence::chunked
