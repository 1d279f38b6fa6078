// Each kernel's shared memory. Compiled for the host, which needs the sizes, and for the GPU.
#pragma once

#include <type_traits>

#include "recurrence/math/layouts.hpp"

// Device code cannot index a std::array.
// NOLINTBEGIN(modernize-avoid-c-arrays)

namespace warpvet::recurrence::chunked {

/// On Hopper and on Blackwell.
inline constexpr int kMostSharedBytes = 227 * 1024;
inline constexpr int kMostStages = 4;

/// Each block on a multiprocessor takes a KiB more than it asks for.
constexpr int most_shared_bytes(const Config& config) {
  return config.is_narrow() ? (kMostSharedBytes - 1024) / 2 : kMostSharedBytes;
}

using MbarrierWord = std::uint64_t;

/// What the warps that scan need for tcgen05.
struct CoreStorage {
  MbarrierWord operands_ready, sums_ready, state_ready;
  MbarrierWord products_ready[kMostSlabs];
  std::uint32_t tensor_memory;
};

/// The stages of a ring that fit beside `others`, and a last KiB for barriers.
constexpr int stages_that_fit(const Config& config, std::size_t stage, std::size_t others) {
  const auto count = static_cast<int>((most_shared_bytes(config) - 1024 - others) / stage);
  return count < kMostStages ? count : kMostStages;
}

/// U^T as a scan kept it, or without erasing v as it came.
template <Config kConfig, int kSlabs>
using UpdateTile = std::conditional_t<kConfig.erases(), BlockedTile<kSlabs>, SwizzledTile<kSlabs>>;

template <Config kConfig>
struct PrepareStorage {
  KeySideOf<kConfig, kConfig.key_slabs> inputs;
  /// The erasing tile, where there is no b for it to replace.
  SwizzledTile<kConfig.has_channel_gate() && kConfig.erase == Erase::scalar ? kConfig.key_slabs : 0> erasing;
  FactorsOf<kConfig> factors;
  Erasures erasures[kConfig.erases() ? 1 : 0];
  BlockExchange exchanges[kConfig.has_channel_gate() ? 2 : 0];
  MbarrierWord filled;
  // For tcgen05.
  MbarrierWord multiplied;
  std::uint32_t tensor_memory;
};

enum class Ring : std::uint8_t {
  plain,
  sending,  ///< A reverse scan leaves dS' and dY in its stages.
  thin,     ///< A forward scan has one slab of V, and two warpgroups that make its records in turn.
};

template <Config kConfig, Direction kDirection, Ring kRing = Ring::plain>
struct ScanStorage {
  static constexpr bool kIsForward = kDirection == Direction::forward;
  static constexpr bool kPrepares = kIsForward && kConfig.scans_prepare();

  struct Stage {
    /// A gate on each channel has decayed tiles in the record instead.
    SwizzledTile<kConfig.has_channel_gate() ? 0 : kConfig.key_slabs> q, k;
    /// v or dO. Once a warp has read its band, O or dY leaves through it.
    SwizzledTile<kRing == Ring::thin ? 1 : kConfig.block_slabs> values;
    SwizzledTile<kIsForward && kConfig.erase == Erase::channel ? kMostSlabs : 0> w;
    BlockedTile<kRing == Ring::sending ? kConfig.key_slabs * kConfig.block_slabs : 0> d_state;
    RecordOf<kConfig> record;
  };
  static constexpr int kHelpingGroups = kRing == Ring::thin ? 2 : 1;
  /// The inverse is the longer job, so where one warpgroup has them all, the warps that scan make A.
  static constexpr bool kScanMakesPairs = kPrepares && kConfig.erases() && kHelpingGroups == 1;
  static constexpr int kInverts = kPrepares && kConfig.erases() ? kHelpingGroups : 0;
  /// A wide state leaves no registers for U while it is read.
  static constexpr bool kParks =
      kConfig.architecture == Architecture::sm90 && kIsForward && kConfig.erases() && kConfig.key_slabs > kMostSlabs;
  using Parking = SwizzledTile<kParks ? kMostSlabs : 0>;
  static constexpr int kStages = stages_that_fit(kConfig, sizeof(Stage), sizeof(Parking) + kInverts * sizeof(Erasures));

  Stage stages[kStages];
  Parking parking;
  Erasures erasures[kInverts];
  MbarrierWord filled[kStages], prepared[kStages], paired[kStages], emptied[kStages];
  CoreStorage cores;
};

template <Config kConfig>
struct ChannelScanStorage {
  RecordOf<kConfig> records[2];
  SwizzledTile<2 * kConfig.key_slabs> g;
  SwizzledTile<kMostSlabs> values;  ///< Once a warp has read its band, O leaves through it.
  SwizzledTile<kConfig.erase == Erase::channel ? kMostSlabs : 0> w;
  Erasures erasures[kConfig.erases() ? 1 : 0];
  BlockExchange exchanges[2];
  MbarrierWord keys_filled, gates_read, values_filled, prepared[2], inverted, scanned;
  CoreStorage cores;
};

template <Config kConfig>
struct GradientStorage {
  /// One slab of V.
  struct Stage {
    SwizzledTile<1> d_o;
    SwizzledTile<kConfig.erases() ? 1 : 0> d_y;
    SwizzledTile<kConfig.erase == Erase::scalar ? 1 : 0> v;
    UpdateTile<kConfig, 1> update;
    BlockedTile<kConfig.part_slabs()> state, d_state;
  };
  static constexpr int kCarried = kConfig.carries_beta() ? kChunk : 0;
  using Keys = KeySideOf<kConfig, kConfig.part_slabs()>;
  using PairGradients = BlockedTile<kConfig.erases() ? 2 : 1>;
  static constexpr int kStages = stages_that_fit(kConfig, sizeof(Stage),
                                                 sizeof(Keys) + sizeof(PairGradients) + 2 * sizeof(FactorsOf<kConfig>) +
                                                     sizeof(TokenSums) + kCarried * sizeof(float));

  Stage stages[kStages];
  Keys keys;                     ///< Their gradients leave through them.
  PairGradients pair_gradients;  ///< M, and then N.
  FactorsOf<kConfig> factors[2];
  TokenSums sums;
  alignas(16) float carried_erasing[kCarried];
  MbarrierWord filled[kStages], emptied[kStages];
  MbarrierWord factors_filled, keys_filled;
  MbarrierWord values_done;  ///< A round's sums over V are in registers.
  MbarrierWord keys_done;    ///< `keys` holds its gradients.
  // For tcgen05.
  MbarrierWord sums_ready;
  std::uint32_t tensor_memory;
};

/// Of the backward that is one kernel, where no gate has channels. Only q, k and the Factors have room to be held
/// twice.
template <Config kConfig>
struct BackwardStorage {
  static constexpr int kSlabs = kConfig.block_slabs;

  KeySideOf<kConfig, kConfig.key_slabs> keys[2];  ///< dq and dk leave through them.
  SwizzledTile<kSlabs> d_o, v;                    ///< dv leaves through v.
  SwizzledTile<kConfig.erases() ? kSlabs : 0> d_y;
  UpdateTile<kConfig, kSlabs> update;
  BlockedTile<kConfig.key_slabs> state[kSlabs], d_state[kSlabs];
  BlockedTile<1> pairs, m;
  BlockedTile<kConfig.erases() ? 1 : 0> inverse;  ///< beta N takes its place.
  FactorsOf<kConfig> factors[2];
  PairedSumsOf<kSlabs> sums;
  // Filled in this order.
  MbarrierWord keys_filled[2];  ///< q, k and the Factors
  MbarrierWord outputs_filled;  ///< dO and A
  MbarrierWord values_filled;   ///< v, or room for dv
  MbarrierWord inverse_filled;  ///< T
  MbarrierWord kept_filled;     ///< U and S
  /// M, N, dv and the sums are complete. Only q, k, M and N are still needed.
  MbarrierWord halfway;
  MbarrierWord done;
  CoreStorage cores;
};

/// The same for a gate on each channel. fused/channel_backward_tiles.cuh says which tile has which place when.
template <Config kConfig>
struct ChannelBackwardStorage {
  SwizzledTile<kMostSlabs> banks[2][4];
  SwizzledTile<kMostSlabs> d_o;
  BlockedTile<kConfig.key_slabs> state[kMostSlabs], d_state[kMostSlabs];
  FactorsOf<kConfig> factors[2];
  TokenSums sums;
  float beta_by_value[kMostBands][kChunk];
  // The helpers', in the order of a step.
  MbarrierWord first_filled;    ///< k * R, q * E, dO and the Factors
  MbarrierWord second_filled;   ///< What takes the place of M and N
  MbarrierWord values_filled;   ///< v, w, and room for dY
  MbarrierWord kept_filled;     ///< U and S
  MbarrierWord values_sent;     ///< dw has left the place of M and N.
  MbarrierWord keys_filled;     ///< q, k and g
  MbarrierWord erasers_filled;  ///< b
  // The workers'.
  MbarrierWord scanned, multiplied, done;
  CoreStorage cores;
};

}  // namespace warpvet::recurrence::chunked

// NOLINTEND(modernize-avoid-c-arrays)
