// A set of kernels for a GPU: what it supports, the memory that it needs, and its forward and backward.
#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "recurrence/head_flags.hpp"
#include "recurrence/problem.hpp"
#include "recurrence/queue.hpp"

namespace warpvet::recurrence {

/// A count of bytes, in a form that a compiled graph can work out from symbols for a call's lengths.
struct ByteRates {
  // For each head.
  std::size_t token = 0, sequence = 0;
  std::size_t fixed = 0;
  /// More for each token and head, up to a cap for the call.
  std::size_t capped_token = 0, cap = 0;

  std::size_t of(const Problem& problem) const {
    const auto tokens = static_cast<std::size_t>(problem.batches) * problem.tokens;
    return (tokens * token + problem.sequences * sequence) * problem.heads + fixed +
           std::min(tokens * problem.heads * capped_token, cap);
  }
};

struct Buffers {
  void* saved;  ///< The forward writes it, and the backward only reads it.
  std::span<std::byte> scratch;
  /// A back end that may spoil adds each head that has a result that is not finite.
  HeadFlags spoiled;
  /// If there is such a set, it takes those heads alone, and reads zero for each input that is not finite.
  HeadFlags scrubbed;
  /// A flag for each sequence and head, or null for all. The token kernels take those heads alone.
  const int* redone;
  /// Nothing reads the results that have rows, so a back end may leave them unwritten.
  bool wants_only_states;
};

/// Sizes of memory depend on the problem's sizes and kinds alone, and on whether it has offsets. Rows that belong to no
/// sequence are neither read nor written.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Why it cannot take the problem. Empty if it can.
  virtual std::string refusal(const Problem& problem) const = 0;
  /// Whether each row of a tensor that has channels must start on 16 bytes, with strides above zero.
  virtual bool needs_aligned_rows() const = 0;
  /// Whether it can give a result that is not finite where the token recurrence's is.
  virtual bool may_spoil() const = 0;

  virtual ByteRates saved_bytes(const Problem& problem) const = 0;
  virtual std::size_t forward_scratch_bytes(const Problem& problem) const = 0;
  virtual std::size_t backward_scratch_bytes(const Problem& problem) const = 0;

  virtual void forward(Queue& queue, const Problem& problem, const Outputs& out, const Buffers& buffers) const = 0;
  virtual void backward(Queue& queue, const Problem& problem, const Outputs& d_out, const Operands& d_in,
                        const Buffers& buffers) const = 0;
};

}  // namespace warpvet::recurrence
