// The arguments of the small kernels that run before and after the main ones. Compiled for the host and for the GPU.
#pragma once

#include "recurrence/activation.hpp"
#include "recurrence/head_flags.hpp"
#include "recurrence/problem.hpp"
#include "recurrence/slots.hpp"

namespace warpvet::recurrence::staging {

inline constexpr int kThreads = 256;
inline constexpr int kWideChannels = 4;
/// Six inputs, dO and two states.
inline constexpr int kMostTransfers = 9;

/// What happens to each number on its way.
struct Change {
  Activation<float> activation;
  bool is_gate = false;  ///< The activation takes its rate and bias from A_log and dt_bias.
  bool divides = false;  ///< By its row's denominator.
  /// If there is one, the numbers are gradients, and go back through the activation of this input.
  View raw;

  WARPVET_PORTABLE bool is_none() const { return activation.curve == Curve::identity && !divides; }
};

/// Which side of a transfer of states is a pool, whose slots are the job's.
enum class Pool : std::uint8_t { none, from, to };

/// to = change(from), and zero in rows that belong to no sequence.
struct Transfer {
  View from;  ///< If absent, the rows of the sequences are left as they are.
  View to;
  Change change;
  int batches, tokens, heads, channels;  ///< Of `to`.
  int group;                             ///< This many heads of `from` are summed for each of `to`.
  bool is_state;                         ///< Its rows are not tokens, so offsets do not apply.
  Pool pool;
  bool is_wide;        ///< A thread takes kWideChannels at once, and otherwise one.
  unsigned end_block;  ///< Its blocks follow those of the transfer before it.

  /// A thread takes this many, which are a slab. With one channel, longer slabs would leave most of the GPU idle.
  WARPVET_PORTABLE int slab_tokens() const { return channels == 1 ? 8 : 32; }
  WARPVET_PORTABLE int batch_slabs() const { return (tokens + slab_tokens() - 1) / slab_tokens(); }
  WARPVET_PORTABLE std::int64_t threads() const {
    return std::int64_t{batches} * batch_slabs() * heads * channels / (is_wide ? kWideChannels : 1);
  }
};

/// One slab and channel's share of the gradients of A_log and dt_bias.
struct alignas(8) GateShare {
  float a_log, dt_bias;
};

/// The work of the one block that follows the transfers'.
struct Chores {
  View table;    ///< The caller's cu_seqlens, which may be wrong.
  int* offsets;  ///< Where it goes, made safe; or null.
  int tokens;
  const int* earlier_flags;  ///< Null for zeros.
  int* flags;                ///< Or null.
  int flag_count;

  WARPVET_PORTABLE bool any() const { return offsets != nullptr || flags != nullptr; }
};

struct TransferJob {
  Transfer transfers[kMostTransfers];
  int count;
  int sequences;
  const int* offsets;  ///< Null if every row is to be taken.
  View a_log, dt_bias;
  const float* denominators;  ///< [batch, token, head]
  GateShare* gate_shares;     ///< [slab, head, channel], or null.
  Slots slots;
  Chores chores;
};

struct GateSumJob {
  const GateShare* shares;
  std::int64_t slabs;
  int heads, channels;
  View d_a_log, d_dt_bias;
};

inline constexpr int kMarkingWarps = 32;
inline constexpr int kPieceChannels = 8;
/// Of shared memory, for each piece of V.
inline constexpr int kMarkBytesAPiece = 72;

/// Its tensors are in 16 bits, with aligned rows of whole pieces.
struct MarkJob {
  Problem problem;
  Outputs out;  ///< In the backward, their gradients.
  Operands d_in;
  bool is_backward;
  bool has_only_states;  ///< No result that has rows was written.
  HeadFlags spoiled;
  int* overflowed;  ///< Written for each sequence and head.
};

inline constexpr int kKeySumWarps = 16;

/// Linear attention's denominators, or their backward.
struct KeySumJob {
  Problem problem;
  float* denominators;  ///< [batch, token, head]
  View initial_sum;
  View final_sum;  ///< Written by the forward. The backward reads its gradient here.
  // The rest are the backward's.
  View d_initial_sum;
  Rows d_q, d_k;
  float* d_denominators;
};

}  // namespace warpvet::recurrence::staging
