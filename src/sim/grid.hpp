// Runs the blocks of a launch.
#pragma once

#include "sim/global_memory.hpp"

namespace warpvet::sim {

/// How many blocks the GPU can hold at once, were registers no limit.
u64 most_residents(const Program& program, const Launch& launch);

/// The same seed gives the same result on any number of host threads: blocks that interact run on one, and a launch
/// on several in which any fault shows is undone and run again on one.
Result run_grid(const Program& program, const Launch& launch, GlobalMemory& memory);

}  // namespace warpvet::sim
