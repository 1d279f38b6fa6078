// Chooses where to cut sequences, when there are too few heads to fill the GPU.
#pragma once

#include "recurrence/backends/chunked/job.hpp"

namespace warpvet::recurrence::chunked {

/// More than this many are given no segments, so that memory can be sized with no GPU at hand.
inline constexpr int kMostMultiprocessors = 160;

/// A shorter segment would save less than its launches cost.
inline constexpr int kLeastSpan = 8;
/// For a batch-invariant call, whose cuts depend on nothing but a sequence's own length.
inline constexpr int kInvariantSpan = 32;

/// The summaries cost a pass, so they repay only a sequence of more than `break_even` segments. No memory is placed.
Cuts choose_cuts(const Problem& problem, int multiprocessors, double break_even);

}  // namespace warpvet::recurrence::chunked
