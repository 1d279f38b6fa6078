#include "recurrence/backends/chunked/cuts.hpp"

#include <algorithm>
#include <limits>

namespace warpvet::recurrence::chunked {

Cuts choose_cuts(const Problem& problem, int multiprocessors, double break_even) {
  const std::int64_t tokens = std::int64_t{problem.batches} * problem.tokens;
  if (tokens == 0 || problem.heads == 0 || tokens > std::numeric_limits<int>::max()) return {};
  const int chunks = (problem.tokens + kChunk - 1) / kChunk;
  const auto cut = [&](int span, int least) -> Cuts {
    if (chunks < least) return {};
    return {.count = static_cast<int>((tokens - 1) / kChunk / span), .span = span, .least = least};
  };
  if (problem.is_batch_invariant) return cut(kInvariantSpan, 3 * kInvariantSpan + 1);
  // The host cannot see packed lengths. So the batch shares the GPU out, and each sequence is cut if it exceeds a
  // share.
  const int blocks_a_head = (problem.value_size - 1) / (kMostSlabs * kSlab) + 1;
  const int shares = std::min(multiprocessors, kMostMultiprocessors) / problem.heads / problem.batches / blocks_a_head;
  if (shares == 0) return {};
  const int span = std::max((chunks + shares - 1) / shares, kLeastSpan);
  return cut(span, static_cast<int>(break_even * span) + 1);
}

}  // namespace warpvet::recurrence::chunked
