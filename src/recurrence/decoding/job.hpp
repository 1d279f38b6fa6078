// The argument of the decoding kernels. Compiled for the host and for the GPU.
#pragma once

#include "recurrence/activation.hpp"
#include "recurrence/problem.hpp"
#include "recurrence/slots.hpp"

namespace warpvet::recurrence::decoding {

inline constexpr int kThreads = 128;
/// A block has this many columns of one state.
inline constexpr int kTileValues = 32;
/// A thread holds its share of them in runs of this many neighbours.
inline constexpr int kRun = 4;

/// [slot, head, K, V], or [slot, head, V, K].
struct States {
  View view;
  bool has_runs;  ///< A run can be moved as one access.
  bool is_plain;  ///< It is also fp32, dense within a head, and needs no padding.
};

/// What a token has of one input, as the caller gave it. A stride of zero repeats what the input has only once.
struct Input {
  const char* data;
  std::int64_t batch_bytes, token_bytes, head_bytes, channel_bytes;
  /// 2^32 over the heads that share one of its own, rounded up. It divides exactly, since heads are under 2^16.
  std::uint64_t group_reciprocal;
  int channels;  ///< Zero if there is no such input.
  core::DType dtype;
};

/// Each warp of a block reads up to two of the inputs.
enum class Reader : std::uint8_t { q_and_v, k_and_w, g_and_dt_bias, b };
inline constexpr int kReaders = kThreads / 32;

struct Job {
  int first_sequence;  ///< Of the grid.
  int sequences, tokens, key_size, value_size;
  Gate gate;
  Erase erase;
  bool normalises;
  Leaving leaving;
  float scale;
  const int* offsets;  ///< As in Problem.
  Activation<float> gate_activation, beta_activation;
  Slots slots;
  States entering, left;
  View o;
  Input a_log;
  // Device code cannot index a std::array.
  Input inputs[kReaders][2];  // NOLINT(modernize-avoid-c-arrays)
};

}  // namespace warpvet::recurrence::decoding
