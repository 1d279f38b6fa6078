#pragma once

#include "ptx/module.hpp"
#include "sim/program.hpp"

namespace warpvet::sim {

/// Throws ptx::ParseError for operands that do not fit their instruction.
Program load(const ptx::Module& module, const ptx::Function& kernel);

}  // namespace warpvet::sim
