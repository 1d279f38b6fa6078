// The token-by-token kernels, for sm_80 and up: fp32 arithmetic on bf16, fp16 or fp32, with K and V up to 256.
//
// States must start on 16 bytes. `only` holds a flag for each sequence and head, and the results of those that are
// not set are left as they are. If it is null, all are computed. The backward needs nothing from the forward.
#pragma once

#include "recurrence/portable/layout.hpp"
#include "recurrence/queue.hpp"

namespace warpvet::recurrence::portable {

inline constexpr int kLeastCapability = 80;

/// As much of `budget` as the backward can use, or what one block needs if that is more.
std::size_t scratch_bytes(const Problem& problem, std::size_t budget);

void forward(Queue& queue, const Problem& problem, const Outputs& out, const int* only);
void backward(Queue& queue, const Problem& problem, const Outputs& d_out, const Operands& d_in, void* scratch,
              std::size_t scratch_size, const int* only);

}  // namespace warpvet::recurrence::portable
