// A few tokens of one head, as the portable kernels read them.
#pragma once

#include "recurrence/backends/portable/elements.cuh"
#include "recurrence/backends/portable/layout.hpp"

namespace warpvet::recurrence::portable {

/// One head of one sequence.
struct Head {
  __device__ Head(const Problem& whole, int state)
      : problem(whole), sequence(state / whole.heads), index(state % whole.heads), span(whole.span(sequence)) {}

  __device__ int segments() const { return (span.length + kSegmentTokens - 1) / kSegmentTokens; }
  __device__ int tokens_in(int segment) const { return min(span.length - segment * kSegmentTokens, kSegmentTokens); }
  __device__ bool has_key(int slot) const { return slot * 32 + lane() < problem.key_size; }

  __device__ Row row(const Rows& rows, core::DType dtype, int segment, int step, int head) const {
    return {rows, dtype, span.batch, span.first + segment * kSegmentTokens + step, head};
  }

  __device__ Row row(const Rows& rows, int segment, int step) const {
    return row(rows, problem.dtype, segment, step, index);
  }

  __device__ Row fp32_row(const Rows& rows, int segment, int step) const {
    return row(rows, core::DType::f32, segment, step, index);
  }

  const Problem& problem;
  int sequence, index;
  Span span;
};

/// The q or k of this warp's token, after any l2norm. Channels past K are zero.
template <int kRows>
struct KeyRow {
  __device__ KeyRow(const Head& head, const Rows& rows, int segment) {
    const Problem& problem = head.problem;
    const Row row = head.row(rows, problem.dtype, segment, warp(), problem.key_head(head.index));
    float squares = 0;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      values[slot] = head.has_key(slot) ? row[slot * 32 + lane()] : 0;
      squares += values[slot] * values[slot];
    }
    if (!problem.normalises) return;
    inverse_norm = 1 / sqrtf(warp_sum(squares) + kNormEpsilon);
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) values[slot] = head.has_key(slot) ? values[slot] * inverse_norm : 0;
  }

  /// Takes `d` back through any l2norm, and stores it.
  __device__ void write_gradient(const Head& head, const Row& to, const float (&d)[kRows]) const {
    float along = 0;
    if (head.problem.normalises) {
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) along += head.has_key(slot) ? values[slot] * d[slot] : 0;
      along = warp_sum(along);
    }
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      if (head.has_key(slot))
        to.set(slot * 32 + lane(), head.problem.normalises ? (d[slot] - along * values[slot]) * inverse_norm : d[slot]);
    }
  }

  float values[kRows];
  float inverse_norm = 1;
};

/// In shared memory: what each token of a segment has for each row of the state.
template <int kRows>
struct Keys {
  using Vectors = float[kSegmentTokens][32 * kRows];
  Vectors q;  ///< Scaled.
  Vectors k;
  Vectors decay;
  Vectors eraser;  ///< b*k, or k alone where beta is a scalar.

  /// The whole block calls it, and each warp reads one token.
  __device__ void read(const Head& head, int segment, bool needs_q) {
    __syncthreads();
    if (warp() < head.tokens_in(segment)) read_token(head, segment, needs_q);
    __syncthreads();
  }

 private:
  __device__ void read_token(const Head& head, int segment, bool needs_q) {
    const Problem& problem = head.problem;
    const KeyRow<kRows> key(head, problem.in.k, segment);
    const Row g = head.fp32_row(problem.in.g, segment, warp());
    const Row b = head.row(problem.in.b, segment, warp());
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      const int channel = slot * 32 + lane();
      const bool has_b = problem.erase == Erase::channel && head.has_key(slot);
      k[warp()][channel] = key.values[slot];
      eraser[warp()][channel] = has_b ? b[channel] * key.values[slot] : key.values[slot];
      if (problem.gate != Gate::none)
        decay[warp()][channel] = head.has_key(slot) ? expf(g[problem.gate == Gate::channel ? channel : 0]) : 1;
    }
    if (!needs_q) return;
    const KeyRow<kRows> query(head, problem.in.q, segment);
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot)
      q[warp()][slot * 32 + lane()] = head.has_key(slot) ? query.values[slot] * problem.scale : 0;
  }
};

/// A lane's own token of a segment, and own column of its warp's. It reads v there, and writes the results.
struct Cell {
  __device__ Cell(const Head& head, int segment, int first_column)
      : step(lane() / kColumns),
        column(first_column + lane() % kColumns),
        exists(step < head.tokens_in(segment) && column < head.problem.value_size) {
    if (!exists) return;
    const Operands& in = head.problem.in;
    v = head.row(in.v, segment, step)[column];
    if (head.problem.erase == Erase::scalar) w = head.fp32_row(in.b, segment, step)[0];
    if (head.problem.erase == Erase::channel) w = head.row(in.w, segment, step)[column];
  }

  int step, column;
  bool exists;
  float v = 0;
  float w = 0;  ///< Or beta.
  // Known once the state has passed its token.
  float recalled = 0;
  float update = 0;
};

}  // namespace warpvet::recurrence::portable
