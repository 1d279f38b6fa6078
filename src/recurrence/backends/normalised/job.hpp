// The argument of normalised linear attention's kernel. Compiled for the host and for the GPU.
#pragma once

#include "recurrence/math/layouts.hpp"

// Device code cannot index a std::array.
// NOLINTBEGIN(modernize-avoid-c-arrays)

namespace warpvet::recurrence::normalised {

using chunked::kBlocks;
using chunked::kChunk;
using chunked::kSlab;

/// One for each band of a slab, and one for the denominators.
inline constexpr int kWarps = kBlocks + 1;

/// What a launch finds. scan.cu has the equations.
enum class Result : std::uint8_t { o, overlaps, d_q, d_k, d_v };

struct Side {
  Rows rows;
  int channels;
  bool has_key_heads;
};

struct Job {
  Problem problem;
  Result result;
  Side target, source, content;
  Rows out;  ///< dO, for the overlaps.
  // States and sums of keys, or their gradients. Any may be null.
  float *entering_state, *leaving_state, *entering_sum, *leaving_sum;
  // Written with the overlaps, for the gradients.
  float* factors;   ///< [batch, token, head]
  float* overlaps;  ///< [batch, token, head, slab of V]
  /// Of the target and the source, where they are taken in stretches.
  int first_slab;
  float* carried;  ///< [batch, token, head, K with its padding]. Null if there is one stretch.
};

template <int kSlabs>
struct Storage {
  chunked::SwizzledTile<kSlabs> targets, sources;
  chunked::SwizzledTile<1> contents;  ///< Once a warp has read its band, results leave through it, or dO comes in.
  /// The lower triangle of blocks, by rows, as terms.cuh stores them.
  alignas(16) std::uint32_t pairs[10][2][32][4];
  float factors[kChunk], target_weights[kChunk], source_weights[kChunk];
  float overlaps[kBlocks][kChunk];
};

}  // namespace warpvet::recurrence::normalised

// NOLINTEND(modernize-avoid-c-arrays)
