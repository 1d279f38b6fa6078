// The chunked back end for Hopper.
//
// Every row of the inputs and of dO must start on 16 bytes, with strides above zero, and so must the rows of the
// results. Scalar g and beta are free of this. Rows that belong to no sequence are neither read nor written.
//
// `spoiled` holds an int for each sequence and head. These kernels only ever set one, to 1, where a result is not
// finite; the caller then has that head redone token by token.
#pragma once

#include "recurrence/problem.hpp"
#include "recurrence/queue.hpp"

namespace warpvet::recurrence::sm90 {

/// bf16 or fp16, and K and V of 64 or 128.
bool supports(const Problem& problem);

// Both depend on the sizes and kinds alone, and on whether there are offsets. Each buffer starts on 256 bytes.
/// What the forward writes for itself, and if `for_backward` also for the backward, which does not change it.
std::size_t saved_bytes(const Problem& problem, bool for_backward);
/// What the backward needs while it runs.
std::size_t scratch_bytes(const Problem& problem);

void forward(Queue& queue, const Problem& problem, const Outputs& out, void* saved, bool for_backward, int* spoiled);
void backward(Queue& queue, const Problem& problem, const Outputs& d_out, const Operands& d_in, const void* saved,
              void* scratch, int* spoiled);

}  // namespace warpvet::recurrence::sm90
