// The token-by-token kernels, for sm_80 and up: fp32 arithmetic on bf16, fp16 or fp32, with K up to 256.
//
// States must start on 16 bytes. The backward needs nothing from the forward, and uses what scratch memory it is given.
#pragma once

#include "recurrence/backends/backend.hpp"

namespace warpvet::recurrence::portable {

inline constexpr int kLeastCapability = 80;

const Backend& backend();

/// As much of `budget` as the backward can use, or what one block needs if that is more.
std::size_t scratch_bytes(const Problem& problem, std::size_t budget);

/// Finds the initial state's gradient again, in each head whose first token has a gate too steep for float16.
void redo_steep_starts(Queue& queue, const Problem& problem, const Outputs& d_out, const Operands& d_in);

}  // namespace warpvet::recurrence::portable
