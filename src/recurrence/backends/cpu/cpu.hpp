// The CPU path: the token form on each head, in fp64 if q is and otherwise in fp32. It reads the caller's tensors as
// they are, and its results do not depend on the number of threads.
#pragma once

#include "recurrence/plan/call.hpp"

namespace warpvet::recurrence::cpu {

/// Zero `threads` are one for each core.
void forward(const ops::Call& call, const ops::Outputs& out, unsigned threads = 0);
void backward(const ops::Call& call, const ops::Outputs& d_out, const ops::Inputs& d_in, unsigned threads = 0);

}  // namespace warpvet::recurrence::cpu
