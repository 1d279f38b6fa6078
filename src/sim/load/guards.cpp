#include "sim/load/guards.hpp"

#include <algorithm>

#include "sim/load/rows.hpp"

namespace warpvet::sim {
namespace {

using ptx::Instruction;
using ptx::Operand;
using Kind = Operand::Kind;

// Limits on the work for one guard. Past them, every warp may pass.
constexpr int kDeepest = 6;
constexpr std::size_t kMostDefinitions = 3;

bool has_form(const Instruction& instruction, std::string_view opcode, std::size_t operands) {
  return instruction.opcode == opcode && instruction.operands.size() == operands;
}

}  // namespace

Guards::Guards(const Routine& routine) : definitions_(routine.registers.size()) {
  for (const Instruction& instruction : routine.body) {
    for (const u32 number : usage_of(instruction).writes) definitions_[number].push_back(&instruction);
  }
  const auto is_plain = [](const Instruction* one) { return !one->guard && one->operands[0].kind == Kind::reg; };
  for (Definitions& all : definitions_) {
    if (all.size() > kMostDefinitions || !std::ranges::all_of(all, is_plain)) all.clear();
  }
}

Mask Guards::may_run(const Instruction& instruction) const {
  return instruction.guard ? may_pass(*instruction.guard, kDeepest) : kAllWarps;
}

const Guards::Definitions& Guards::definitions_of(const Operand& operand, int depth) const {
  static const Definitions kUnknown;
  return depth > 0 && operand.kind == Kind::reg && !operand.negated ? definitions_[operand.index] : kUnknown;
}

Mask Guards::may_pass(const Operand& guard, int depth) const {
  const Definitions& all = definitions_of(guard, depth);
  Mask warps = all.empty() ? kAllWarps : 0;
  for (const Instruction* one : all) warps |= may_be_true(*one, depth - 1);
  return warps;
}

Mask Guards::may_be_true(const Instruction& definition, int depth) const {
  const auto& operands = definition.operands;
  if (has_form(definition, "and", 3)) return may_pass(operands[1], depth) & may_pass(operands[2], depth);
  if (!has_form(definition, "setp", 3) || operands[2].kind != Kind::integer) return kAllWarps;
  const u64 bound = operands[2].bits;
  if (definition.has("eq") ? bound != 0 : !definition.has("lt")) return kAllWarps;
  const u64 bits = thread_bits(operands[1], depth);
  return lanes_where([&](u32 warp) { return (u64{warp} * kLanes & bits) < std::max<u64>(bound, 1); });
}

u64 Guards::thread_bits(const Operand& value, int depth) const {
  if (value.kind == Kind::special) return value.name == "%tid.x" ? ~u64{0} : 0;
  const Definitions& all = definitions_of(value, depth);
  u64 bits = all.empty() ? 0 : ~u64{0};
  for (const Instruction* one : all) {
    const bool is_masked = has_form(*one, "and", 3) && one->operands[2].kind == Kind::integer;
    if (!is_masked && !has_form(*one, "mov", 2)) return 0;
    bits &= thread_bits(one->operands[1], depth - 1) & (is_masked ? one->operands[2].bits : ~u64{0});
  }
  return bits;
}

}  // namespace warpvet::sim
