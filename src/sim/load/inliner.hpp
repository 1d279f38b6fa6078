// Flattens a kernel into one list of instructions, with an address in place of every variable.
#pragma once

#include "ptx/module.hpp"
#include "sim/program.hpp"

namespace warpvet::sim {

struct Routine {
  std::vector<ptx::Instruction> body;
  std::vector<ptx::Register> registers;
};

/// Lays out the program's parameters and its shared and local memory on the way. The module's variable `i` is
/// buffer `i + 1`. A call that cannot be inlined is left in place.
Routine inline_calls(const ptx::Module& module, const ptx::Function& kernel, Program& program);

}  // namespace warpvet::sim
