#pragma once

#include <algorithm>

#include "ptx/parser.hpp"

namespace warpvet::testing {

inline bool is_in_range(const ptx::Operand& operand, const ptx::Function& function, const ptx::Module& module) {
  using Kind = ptx::Operand::Kind;
  const std::map<Kind, std::size_t> counts = {{Kind::reg, function.registers.size()},
                                              {Kind::local, function.variables.size()},
                                              {Kind::global, module.variables.size()},
                                              {Kind::function, module.functions.size()},
                                              {Kind::label, function.body.size() + 1}};
  return operand.index < (counts.contains(operand.kind) ? counts.at(operand.kind) : 1) &&
         std::ranges::all_of(operand.parts, [&](const auto& part) { return is_in_range(part, function, module); });
}

/// Whether every operand names something that exists.
inline bool is_whole(const ptx::Module& module) {
  for (const ptx::Function& function : module.functions) {
    for (const ptx::Instruction& instruction : function.body) {
      for (const ptx::Operand& operand : instruction.operands) {
        if (!is_in_range(operand, function, module)) return false;
      }
    }
  }
  return true;
}

}  // namespace warpvet::testing
