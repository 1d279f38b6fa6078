// What an image of the chunked kernels is compiled for. Compiled for the host and for the GPU.
#pragma once

#include "recurrence/problem.hpp"

namespace warpvet::recurrence::chunked {

inline constexpr int kChunk = 64;
/// Tiles are made of slabs: 64 rows of 128 bytes, which is 64 channels of 16 bits.
inline constexpr int kSlab = 64;
inline constexpr int kSlabBytes = 8192;
/// A warp works on this many rows of a product.
inline constexpr int kBand = 16;
inline constexpr int kBlocks = kChunk / kBand;
/// A block works on at most this many slabs side by side, with four warps for each.
inline constexpr int kMostSlabs = 2;
inline constexpr int kMostBands = kMostSlabs * kBlocks;

inline constexpr int kMostKeys = 256;
/// Copies move pieces of 16 bytes, so K and V are multiples of this.
inline constexpr int kSizeStep = 8;

WARPVET_PORTABLE constexpr int slabs_of(int channels) { return (channels + kSlab - 1) / kSlab; }

enum class Direction : std::uint8_t { forward, reverse };
enum class Architecture : std::uint8_t { sm80, sm90, sm100 };

struct Config {
  Architecture architecture;
  Gate gate;
  Erase erase;
  /// 1, 2 or 4. K is padded to as many slabs with zeros, which change no result.
  int key_slabs;
  /// The most slabs of V in a block. With one, an image is narrow.
  int block_slabs = kMostSlabs;

  /// It serves only heads of one slab by one. Its blocks are small enough for two to share a multiprocessor.
  WARPVET_PORTABLE constexpr bool is_narrow() const { return block_slabs == 1; }

  WARPVET_PORTABLE constexpr int keys() const { return key_slabs * kSlab; }
  WARPVET_PORTABLE constexpr bool erases() const { return erase != Erase::none; }
  WARPVET_PORTABLE constexpr bool has_channel_gate() const { return gate == Gate::channel; }

  /// `gradients` takes K in parts of this many slabs.
  WARPVET_PORTABLE constexpr int part_slabs() const {
    return architecture == Architecture::sm80 ? 1 : key_slabs < kMostSlabs ? key_slabs : kMostSlabs;
  }
  WARPVET_PORTABLE constexpr int key_parts() const { return key_slabs / part_slabs(); }

  /// There are kernels that make their own records, and a backward that is one kernel.
  WARPVET_PORTABLE constexpr bool fuses() const {
    return architecture != Architecture::sm80 && key_slabs <= kMostSlabs;
  }

  /// Every forward scan makes its own records, so there is no `prepare`.
  WARPVET_PORTABLE constexpr bool scans_prepare() const { return fuses() && !has_channel_gate(); }

  /// Each scan makes A again, which costs less than to store and load it. So a record has only its Factors.
  WARPVET_PORTABLE constexpr bool scans_pair() const {
    return architecture == Architecture::sm80 && !has_channel_gate() && !erases() && key_slabs <= kMostSlabs;
  }

  /// There is a `channel_scan`, which the host may take instead of `prepare` and a forward scan.
  WARPVET_PORTABLE constexpr bool scans_channels() const { return fuses() && has_channel_gate(); }

  /// The reverse scan has room to leave dS' and dY in its stages, from where they go by TMA.
  WARPVET_PORTABLE constexpr bool sends_results() const { return scans_prepare() && !is_narrow(); }

  /// What it sends for dY is dv, as math/carried_beta.cuh explains.
  WARPVET_PORTABLE constexpr bool carries_beta() const { return sends_results() && erase == Erase::scalar; }

  /// There are a `thin_scan` and a `thin_states`, for blocks that have one slab of V.
  WARPVET_PORTABLE constexpr bool has_thin_scans() const { return pairs_summaries() && !is_narrow(); }

  /// There is a `forward_summaries`, whose blocks find both Z and P.
  WARPVET_PORTABLE constexpr bool pairs_summaries() const {
    return architecture == Architecture::sm90 && scans_prepare() && erases();
  }
};

}  // namespace warpvet::recurrence::chunked
