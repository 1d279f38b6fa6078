// Which warps can make use of each register.
//
// Triton spreads a tensor that is smaller than the block over every warp, and turns off only the stores of the spare
// ones. What those warps load goes nowhere, so it does not race with an update in place.
#pragma once

#include "sim/load/inliner.hpp"

namespace warpvet::sim {

/// For each register, the warps in which its value may reach memory, an address or another warp. It errs towards more.
std::vector<Mask> users_of_registers(const Routine& routine, const Program& program);

}  // namespace warpvet::sim
