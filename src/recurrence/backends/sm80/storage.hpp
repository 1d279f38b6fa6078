// The shared memory of the sm_80 kernels. Compiled for the host, which needs the sizes, and for the GPU.
#pragma once

#include "recurrence/backends/chunked/storage.hpp"

// Device code cannot index a std::array.
// NOLINTBEGIN(modernize-avoid-c-arrays)

namespace warpvet::recurrence::sm80 {

using chunked::Config;

/// What a block may have at compute capabilities 8.6, 8.9 and 12.x.
inline constexpr int kMostSharedBytes = 99 * 1024;

template <Config kConfig>
struct PrepareStorage {
  /// All of K would not fit with its gates, so a gate on each channel has it a slab at a time.
  static constexpr int kSlabs = kConfig.has_channel_gate() ? 1 : kConfig.key_slabs;

  chunked::KeySideOf<kConfig, kSlabs> inputs;
  /// The erasing tile, where there is no b for it to replace.
  chunked::SwizzledTile<kConfig.has_channel_gate() && kConfig.erase == Erase::scalar ? 1 : 0> erasing;
  chunked::FactorsOf<kConfig> factors;
  chunked::Erasures erasures[kConfig.erases() ? 1 : 0];
  chunked::BlockExchange exchanges[kConfig.has_channel_gate() ? 2 : 0];
};

template <Config kConfig>
struct ScanStorage {
  static constexpr int kPlaces = 5;

  chunked::SwizzledTile<chunked::kMostSlabs> ring[kPlaces];
  chunked::BlockedTile<kConfig.scans_pair() ? 1 : 0> pairs;
  chunked::FactorsOf<kConfig> factors[2];
};

template <Config kConfig>
struct GradientStorage {
  /// One slab of V.
  struct Values {
    chunked::SwizzledTile<1> d_o;
    chunked::SwizzledTile<kConfig.erases() ? 1 : 0> d_y;
    chunked::UpdateTile<kConfig, 1> update;
    chunked::BlockedTile<1> state, d_state;
  };

  /// The slabs of V take the two in turn. The keys follow the last, and M and N then take its place.
  union Stage {
    Values values;
    chunked::KeySideOf<kConfig, 1> keys;
    chunked::BlockedTile<2> pair_gradients;
  };

  Stage stages[2];
  chunked::FactorsOf<kConfig> factors;
  chunked::TokenSums sums;
};

}  // namespace warpvet::recurrence::sm80

// NOLINTEND(modernize-avoid-c-arrays)
