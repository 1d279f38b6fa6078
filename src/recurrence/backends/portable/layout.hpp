// How the portable kernels divide their work and their memory. Compiled for the host and for the GPU.
#pragma once

#include "recurrence/problem.hpp"

namespace warpvet::recurrence::portable {

inline constexpr int kMostChannels = 256;
inline constexpr int kWarps = 8;
inline constexpr int kThreads = 32 * kWarps;
/// A warp holds this many columns of the state, and a block a tile of them.
inline constexpr int kColumns = 4;
inline constexpr int kTileColumns = kWarps * kColumns;
/// Tokens are taken a segment at a time: one for each warp, and one for each kColumns lanes.
inline constexpr int kSegmentTokens = 8;
static_assert(kSegmentTokens == kWarps && kSegmentTokens * kColumns == 32);

/// A segment's q, k, exp g and b*k in shared memory; and as many sums for each warp, in the backward.
inline constexpr int kKeyVectors = 4;

/// A lane holds every 32nd row of the state.
WARPVET_PORTABLE int lane_rows(const Problem& problem) {
  return problem.key_size <= 64 ? 2 : problem.key_size <= 128 ? 4 : 8;
}

WARPVET_PORTABLE int tiles(const Problem& problem) { return (problem.value_size + kTileColumns - 1) / kTileColumns; }

struct ForwardJob {
  Problem problem;
  Outputs out;
  const int* only;  ///< A flag for each sequence and head, or null for all.
};

struct BackwardJob {
  Problem problem;
  Outputs d_out;
  Operands d_in;
  const int* only;
  float* scratch;
  std::int64_t block_floats;  ///< Each block's part of it.
  int stretch;                ///< The segments between two coarse checkpoints. No sequence has more stretches.
};

}  // namespace warpvet::recurrence::portable
