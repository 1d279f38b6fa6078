#include "sim/load/guards.hpp"

#include <algorithm>
#include <functional>

#include "sim/load/rows.hpp"

namespace warpvet::sim {
namespace {

using ptx::Instruction;
using ptx::Operand;
using Kind = Operand::Kind;

// Limits on the work for one guard. Past them, every warp may pass.
constexpr int kDeepest = 7;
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
  const bool is_signed = definition.has("lt") && !definition.has("u32") && !definition.has("u64");
  const Ones ones = ones_in(operands[1], is_signed, depth);
  return lanes_where([&](u32 warp) { return ones[warp] < std::max<u64>(bound, 1); });
}

Guards::Ones Guards::ones_in(const Operand& value, bool is_signed, int depth) const {
  Ones ones{};
  if (value.kind == Kind::special && value.name == "%tid.x") {
    for (u32 warp = 0; warp < kLanes; ++warp) ones[warp] = u64{warp} * kLanes;
  }
  const Definitions& all = definitions_of(value, depth);
  if (!all.empty()) ones.fill(~u64{0});
  for (const Instruction* one : all)
    std::ranges::transform(ones, ones_from(*one, is_signed, depth - 1), ones.begin(), std::bit_and());
  return ones;
}

Guards::Ones Guards::ones_from(const Instruction& definition, bool is_signed, int depth) const {
  const auto& operands = definition.operands;
  if (has_form(definition, "mov", 2)) return ones_in(operands[1], is_signed, depth);
  if (has_form(definition, "or", 3) && !is_signed) {
    Ones ones = ones_in(operands[1], is_signed, depth);
    std::ranges::transform(ones, ones_in(operands[2], is_signed, depth), ones.begin(), std::bit_or());
    return ones;
  }
  const auto is_integer = [&](std::size_t at) { return operands[at].kind == Kind::integer; };
  const auto is_count = [&](std::size_t at) { return is_integer(at) && operands[at].bits < 32; };
  u64 shift = 0;
  u64 mask = 0;
  if (has_form(definition, "and", 3) && is_integer(2)) {
    mask = operands[2].bits;
  } else if (has_form(definition, "shr", 3) && is_count(2)) {
    shift = operands[2].bits;
    mask = ~u64{0};
  } else if (has_form(definition, "bfe", 4) && definition.has("u32") && is_count(2) && is_count(3)) {
    shift = operands[2].bits;
    mask = (u64{1} << operands[3].bits) - 1;
  } else {
    return {};
  }
  Ones ones = ones_in(operands[1], is_signed, depth);
  for (u64& one : ones) one = one >> shift & mask;
  return ones;
}

}  // namespace warpvet::sim
