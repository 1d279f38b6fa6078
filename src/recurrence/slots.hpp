// Where each sequence's state lies in a pool of them. Compiled for the host and for the GPU.
#pragma once

#include "recurrence/view.hpp"

namespace warpvet::recurrence {

/// It reads as zeros, and is not written.
inline constexpr int kNoSlot = -1;

/// The tables are the caller's, and may be wrong. Whatever they hold, a slot is in the pool or is kNoSlot.
struct Slots {
  View indices;   ///< [sequence], or [sequence, token]. Without it a sequence's slot is its number.
  View accepted;  ///< [sequence]
  int columns;    ///< Zero unless each token has a slot.
  int count;      ///< Of the pool.

  /// The slot that a sequence starts from.
  WARPVET_PORTABLE int entering(int sequence) const {
    if (accepted.data == nullptr) return at(sequence, 0);
    const std::int64_t tokens = accepted.integer(accepted.index(sequence));
    return tokens >= 1 && tokens <= columns ? at(sequence, static_cast<int>(tokens) - 1) : kNoSlot;
  }

  /// The slot for the state after one of a sequence's `length` tokens.
  WARPVET_PORTABLE int after(int sequence, int token, int length) const {
    if (columns == 0) return token == length - 1 ? at(sequence, 0) : kNoSlot;
    return token < columns ? at(sequence, token) : kNoSlot;
  }

  WARPVET_PORTABLE int at(int sequence, int column) const {
    if (indices.data == nullptr) return sequence;
    const std::int64_t slot = indices.integer(indices.index(sequence, column));
    return slot >= 0 && slot < count ? static_cast<int>(slot) : kNoSlot;
  }
};

/// Where the states go that a call leaves.
enum class Leaving : std::uint8_t {
  by_sequence,  ///< The last of each, in the final state.
  by_token,     ///< All of them, there.
  in_place,     ///< In the initial state's slots.
};

}  // namespace warpvet::recurrence
