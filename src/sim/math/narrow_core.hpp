// A tensor core's step for types of 8 bits and fewer.
//
// Integers are added exactly. Floats follow the rule in tensor_core.hpp, with two exceptions that Xie et al. give in
// "MMA-Sim" (2025). Hopper cuts the terms of an fp8 sum, and the sum itself, at 13 fraction bits. And packed fp4
// products are added exactly in sixteens, which are then aligned by their scales and cut at 35.
#pragma once

#include "sim/math/tensor_core.hpp"

namespace warpvet::sim {

void accumulate_narrow(const Factors& a, u32 first, const Factors& b, Sums& sums, Accumulator accumulator,
                       const Scales* scales);

}  // namespace warpvet::sim
