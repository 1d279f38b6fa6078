// Lets a sampled launch reach the end of a loop that is too long to simulate, where its offsets are largest.
//
// A loop is counted if its one exit compares values that change by the same amount in each turn. Turns can then be left
// out by adding to those registers. Every other register keeps its value, so none may bear on an address or a guard.
#pragma once

#include <span>

#include "sim/load/rows.hpp"

namespace warpvet::sim {

/// `first_ops` has the place of each instruction's first op. Launches that are not sampled run every turn.
void shorten_counted_loops(const Routine& routine, const Rows& rows, std::span<const u32> first_ops, Program& program);

}  // namespace warpvet::sim
