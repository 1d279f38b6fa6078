// What warps and kernels pass one another about a chunk, in shared or global memory. Compiled for the host and the GPU.
//
// In a chunk, G is the running sum of g, E = exp G, R = exp(G_last - G), e = b * k and D_ij = exp(G_i - G_j). S enters
// the chunk and S' leaves it. A tile that a member lacks has no slabs, and takes no room.
#pragma once

#include <type_traits>

#include "recurrence/math/config.hpp"

// Device code cannot index a std::array.
// NOLINTBEGIN(modernize-avoid-c-arrays)

namespace warpvet::recurrence::chunked {

/// As TMA leaves the user's tensors. tiles.cuh has both layouts. The swizzle repeats every 1024 bytes.
template <int kSlabs>
struct alignas(1024) SwizzledTile {
  char bytes[kSlabs * kSlabBytes];
};

template <int kSlabs>
struct alignas(128) BlockedTile {
  char bytes[kSlabs * kSlabBytes];
};

/// All that is one number for a token. It multiplies sums in fp32, so that q and k enter products unrounded.
template <Config kConfig>
struct alignas(128) FactorsOf {
  float query_norm[kChunk];  ///< 1 / |q|, or 1 without l2norm.
  float key_norm[kChunk];
  float log2_decay[kChunk];  ///< G / ln 2, for a scalar gate.
  float beta[kChunk];
  // The next three include E, E and R for a scalar gate.
  float reading[kChunk];  ///< scale / |q|
  float erasing[kChunk];  ///< 1 / |k|
  float writing[kChunk];  ///< 1 / |k|
  /// E_last: one for each channel, or copies of the one that fill a line.
  float decay[kConfig.has_channel_gate() ? kConfig.keys() : 32];
};

/// All that a scan needs of a chunk and that does not depend on the state.
template <Config kConfig>
struct RecordOf {
  /// Only a gate on each channel has these. An empty SwizzledTile would pad the record all the same.
  template <bool kIsUsed>
  using Decayed =
      std::conditional_t<kConfig.has_channel_gate(), SwizzledTile<kIsUsed ? kConfig.key_slabs : 0>, BlockedTile<0>>;

  Decayed<true> reading;                            ///< q * E
  Decayed<kConfig.erases()> erasing;                ///< e * E, or k * E for a scalar beta
  Decayed<true> writing;                            ///< k * R
  BlockedTile<kConfig.scans_pair() ? 0 : 1> pairs;  ///< A
  BlockedTile<kConfig.erases() ? 1 : 0> inverse;    ///< T^T
  FactorsOf<kConfig> factors;

  /// Without the padding at its end, which nothing writes.
  static constexpr int kBytes =
      sizeof reading + sizeof erasing + sizeof writing + sizeof pairs + sizeof inverse + sizeof factors;
};

/// Some slabs of the inputs that have a channel for each key.
template <Config kConfig, int kSlabs>
struct KeySideOf {
  SwizzledTile<kSlabs> q, k;
  SwizzledTile<kConfig.has_channel_gate() ? 2 * kSlabs : 0> g;
  SwizzledTile<kConfig.erase == Erase::channel ? kSlabs : 0> b;
};

/// What the warps that invert I + L tell each other.
struct Erasures {
  /// Transposed blocks of L, and then of T. The padding spreads a fragment over all banks.
  alignas(16) float diagonal[kBlocks][kBand][kBand + 4];
  /// The lower triangle of blocks, by rows, in two parts: L, with T on the diagonal.
  alignas(16) std::uint32_t blocks[10][2][32][4];
};

/// What the warps that prepare a chunk tell each other of 16 channels.
struct BlockExchange {
  alignas(16) std::uint32_t keys[kBlocks][32][4];
  alignas(16) float decay[kBlocks][4][4];  ///< Each of four lanes' columns.
};

/// The sums over channels that the gradients need, a share from each warp.
struct alignas(16) TokenSums {
  float query_dot[kMostBands][kChunk];
  float key_dot[kMostBands][kChunk];
  float beta[kMostBands][kChunk];
  float gate_step[kMostBands][kChunk];
  float beta_by_value[kChunk];
  float first_gate[kMostBands];
  float diagonal[kChunk];  ///< Of M.
};

/// The same for a backward that is one kernel, with a share from each slab or band.
template <int kSlabs>
struct alignas(16) PairedSumsOf {
  /// The states' parts of q . dq, k . de and k . c
  float query[kSlabs][kChunk], erased[kSlabs][kChunk], written[kSlabs][kChunk];
  /// Of M * (q k^T) below its diagonal, and of N * (k k^T).
  float rows[2][kChunk];
  float columns[2][kBlocks][kChunk];
  float diagonal[kChunk];
  float beta_by_value[kSlabs * kBlocks][kChunk];
  float overlap[kSlabs * kBlocks];
};

/// One part of K's share of the sums over all channels.
struct PartSums {
  float along_query[kChunk];  ///< q . dq / |q|^2
  float along_key[kChunk];
  float beta[kChunk];
  float gate[kChunk];
};

}  // namespace warpvet::recurrence::chunked

// NOLINTEND(modernize-avoid-c-arrays)
