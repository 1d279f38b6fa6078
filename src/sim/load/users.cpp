#include "sim/load/users.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "sim/load/rows.hpp"

namespace warpvet::sim {
namespace {

using ptx::Instruction;
using ptx::Operand;
using Kind = Operand::Kind;

constexpr Mask kAllWarps = kAllLanes;

// Limits on the work for one instruction. Past them, every warp counts as a user.
constexpr int kDeepestGuard = 6;
constexpr std::size_t kLongestDetour = 256;

bool only_sets_registers(const Instruction& instruction) {
  static const std::set<std::string_view> kOpcodes = {
      "abs",  "add",  "and", "bfe",   "bfi", "bfind", "brev", "clz",  "copysign", "cos",  "cvt",  "div",
      "ex2",  "fma",  "lg2", "lop3",  "mad", "max",   "min",  "mov",  "mul",      "neg",  "not",  "or",
      "popc", "prmt", "rcp", "redux", "rem", "rsqrt", "selp", "set",  "setp",     "addc", "madc", "subc",
      "shf",  "shfl", "shl", "shr",   "sin", "sqrt",  "sub",  "tanh", "testp",    "xor"};
  return kOpcodes.contains(instruction.opcode);
}

bool is_local(const Instruction& instruction) {
  return (instruction.opcode == "ld" || instruction.opcode == "st") && instruction.has("local");
}

bool is_plain_load(const Instruction& instruction) {
  return instruction.opcode == "ld" && !instruction.has("volatile") && !instruction.has("relaxed") &&
         !instruction.has("acquire");
}

/// A thread's local memory and its carry flag count as two more registers, which are numbered after the real ones.
Usage full_usage(const Routine& routine, const Instruction& instruction) {
  Usage usage = usage_of(instruction);
  const auto local = static_cast<u32>(routine.registers.size());
  const bool is_generic =
      !std::ranges::any_of(std::array{"global", "shared", "shared::cta", "shared::cluster", "param", "const"},
                           [&](const char* space) { return instruction.has(space); });
  if (instruction.opcode == "ld" && is_generic) usage.reads.push_back(local);
  if (instruction.opcode == "st" && is_local(instruction)) usage.writes.push_back(local);
  const u32 carry = local + 1;
  if (instruction.opcode == "addc" || instruction.opcode == "subc" || instruction.opcode == "madc")
    usage.reads.push_back(carry);
  if (instruction.has("cc")) usage.writes.push_back(carry);
  return usage;
}

struct Detour {
  std::vector<std::size_t> instructions;  ///< The nearest first.
  bool only_sets_registers = true;
};

/// What can run after a branch, before the paths come to `meeting` or to something that does more than set registers.
Detour follow(const Routine& routine, std::size_t branch, std::size_t meeting) {
  Detour detour{{branch}};
  std::set<std::size_t> seen = {branch, meeting};
  const auto reach = [&](std::size_t at) {
    if (seen.insert(at).second) detour.instructions.push_back(at);
  };
  for (std::size_t next = 0; next < detour.instructions.size(); ++next) {
    const std::size_t at = detour.instructions[next];
    const Instruction* one = at < routine.body.size() && next < kLongestDetour ? &routine.body[at] : nullptr;
    if (one != nullptr && one->opcode == "bra") {
      reach(one->operands[0].index);
      if (one->guard) reach(at + 1);
    } else if (one != nullptr && (only_sets_registers(*one) || is_local(*one) || is_plain_load(*one))) {
      reach(at + 1);
    } else {
      detour.only_sets_registers = false;
    }
  }
  return detour;
}

/// The registers set in the code that a branch skips or repeats, if nothing else happens there.
std::optional<std::vector<u32>> chosen_by_branch(const Routine& routine, std::size_t branch) {
  const std::vector<std::size_t> ahead = follow(routine, branch, branch).instructions;
  // Paths can meet only at a branch's target, or just after one.
  std::set<std::size_t> joins;
  for (const std::size_t at : ahead) {
    if (at < routine.body.size() && routine.body[at].opcode == "bra")
      joins.insert({routine.body[at].operands[0].index, at + 1});
  }
  for (const std::size_t meeting : ahead) {
    if (meeting == branch || !joins.contains(meeting)) continue;
    const Detour detour = follow(routine, branch, meeting);
    if (!detour.only_sets_registers) continue;
    std::vector<u32> chosen;
    for (const std::size_t at : detour.instructions)
      std::ranges::copy(full_usage(routine, routine.body[at]).writes, std::back_inserter(chosen));
    return chosen;
  }
  return std::nullopt;
}

/// The registers that an instruction decides, if that is all that it does.
std::optional<std::vector<u32>> only_results(const Routine& routine, std::size_t at, const Usage& usage) {
  if (routine.body[at].opcode == "bra") return chosen_by_branch(routine, at);
  // Where it looks in a read-only table, as the sine does, matters only through what it finds there.
  const bool is_lookup = routine.body[at].opcode == "ld" && routine.body[at].has("nc");
  if (only_sets_registers(routine.body[at]) || is_local(routine.body[at]) || is_lookup) return usage.writes;
  return std::nullopt;
}

/// Reads guards of the forms `(%tid.x & bits) == 0` and `(%tid.x & bits) < n`, alone or joined to others by `and`.
class Guards {
 public:
  explicit Guards(const Routine& routine) : definitions_(routine.registers.size()) {
    std::vector<bool> is_set(routine.registers.size());
    for (const Instruction& instruction : routine.body) {
      for (const u32 number : usage_of(instruction).writes) {
        const bool is_plain = !instruction.guard && instruction.operands[0].kind == Kind::reg;
        definitions_[number] = is_plain && !is_set[number] ? &instruction : nullptr;
        is_set[number] = true;
      }
    }
  }

  Mask may_pass(const Operand& guard, int depth = kDeepestGuard) const {
    if (depth == 0) return kAllWarps;
    if (const Instruction* both = definition(guard, "and", 3))
      return may_pass(both->operands[1], depth - 1) & may_pass(both->operands[2], depth - 1);
    const Instruction* test = definition(guard, "setp", 3);
    if (test == nullptr || test->operands[2].kind != Kind::integer) return kAllWarps;
    const u64 operand = test->operands[2].bits;
    if (test->has("eq") ? operand != 0 : !test->has("lt")) return kAllWarps;
    const u64 bits = thread_bits(test->operands[1], depth - 1);
    if (bits == 0) return kAllWarps;
    return lanes_where([&](u32 warp) { return (u64{warp} * kLanes & bits) < std::max<u64>(operand, 1); });
  }

 private:
  /// The operand's only definition, if that has this form.
  const Instruction* definition(const Operand& operand, std::string_view opcode, std::size_t operands) const {
    const Instruction* found = operand.kind == Kind::reg && !operand.negated ? definitions_[operand.index] : nullptr;
    return found != nullptr && found->opcode == opcode && found->operands.size() == operands ? found : nullptr;
  }

  /// The bits in which the value is known to equal %tid.x.
  u64 thread_bits(const Operand& value, int depth) const {
    if (value.kind == Kind::special) return value.name == "%tid.x" ? ~u64{0} : 0;
    if (depth == 0) return 0;
    if (const Instruction* copy = definition(value, "mov", 2)) return thread_bits(copy->operands[1], depth - 1);
    const Instruction* masked = definition(value, "and", 3);
    if (masked == nullptr || masked->operands[2].kind != Kind::integer) return 0;
    return thread_bits(masked->operands[1], depth - 1) & masked->operands[2].bits;
  }

  std::vector<const Instruction*> definitions_;
};

bool has_block_of_one_row(const Program& program) {
  const std::vector<u64>& sizes = program.required_block;
  return !sizes.empty() && std::all_of(sizes.begin() + 1, sizes.end(), [](u64 size) { return size == 1; });
}

}  // namespace

std::vector<Mask> users_of_registers(const Routine& routine, const Program& program) {
  const bool knows_threads = has_block_of_one_row(program);
  std::vector<Mask> users(routine.registers.size() + 2, knows_threads ? 0 : kAllWarps);
  if (!knows_threads) return users;
  const Guards guards(routine);
  std::vector<std::vector<u32>> sources(users.size());
  std::vector<u32> grown;
  const auto add_users = [&](const std::vector<u32>& registers, Mask warps) {
    for (const u32 number : registers) {
      if ((warps & ~users[number]) != 0) grown.push_back(number);
      users[number] |= warps;
    }
  };
  for (std::size_t at = 0; at < routine.body.size(); ++at) {
    const Instruction& instruction = routine.body[at];
    const Usage usage = full_usage(routine, instruction);
    if (const auto results = only_results(routine, at, usage)) {
      for (const u32 result : *results) std::ranges::copy(usage.reads, std::back_inserter(sources[result]));
    } else {
      add_users(usage.reads, instruction.guard ? guards.may_pass(*instruction.guard) : kAllWarps);
    }
  }
  while (!grown.empty()) {
    const u32 number = grown.back();
    grown.pop_back();
    add_users(sources[number], users[number]);
  }
  return users;
}

}  // namespace warpvet::sim
