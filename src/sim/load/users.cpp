#include "sim/load/users.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "sim/load/guards.hpp"
#include "sim/load/rows.hpp"

namespace warpvet::sim {
namespace {

using ptx::Instruction;

// Past this, every warp counts as a user of a branch.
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
  Mask acting = 0;                        ///< The warps that may do more there than set registers.
};

bool is_store(const Instruction& instruction) {
  return instruction.opcode == "st" || instruction.opcode == "atom" || instruction.opcode == "red";
}

/// What can run after a branch, before the paths come to `meeting` or to something that all warps may act on.
Detour follow(const Routine& routine, const Guards& guards, std::size_t branch, std::size_t meeting) {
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
      const Mask acting = one != nullptr && is_store(*one) ? guards.may_run(*one) : kAllWarps;
      detour.acting |= acting;
      if (acting != kAllWarps) reach(at + 1);
    }
  }
  return detour;
}

/// What an instruction's operands bear on: these registers, and whatever these warps do.
struct Effect {
  std::vector<u32> results;
  Mask acting = 0;
};

/// A branch chooses the registers that are set in the code that it skips or repeats.
Effect effect_of_branch(const Routine& routine, const Guards& guards, std::size_t branch) {
  const std::vector<std::size_t> ahead = follow(routine, guards, branch, branch).instructions;
  // Paths can meet only at a branch's target, or just after one.
  std::set<std::size_t> joins;
  for (const std::size_t at : ahead) {
    if (at < routine.body.size() && routine.body[at].opcode == "bra")
      joins.insert({routine.body[at].operands[0].index, at + 1});
  }
  for (const std::size_t meeting : ahead) {
    if (meeting == branch || !joins.contains(meeting)) continue;
    const Detour detour = follow(routine, guards, branch, meeting);
    if (detour.acting == kAllWarps) continue;
    Effect effect{.acting = detour.acting};
    for (const std::size_t at : detour.instructions)
      std::ranges::copy(full_usage(routine, routine.body[at]).writes, std::back_inserter(effect.results));
    return effect;
  }
  return {.acting = guards.may_run(routine.body[branch])};
}

Effect effect_of(const Routine& routine, const Guards& guards, std::size_t at, const Usage& usage) {
  const Instruction& instruction = routine.body[at];
  if (instruction.opcode == "bra") return effect_of_branch(routine, guards, at);
  // Where it looks in a read-only table, as the sine does, matters only through what it finds there.
  const bool is_lookup = instruction.opcode == "ld" && instruction.has("nc");
  if (only_sets_registers(instruction) || is_local(instruction) || is_lookup) return {usage.writes};
  return {.acting = guards.may_run(instruction)};
}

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
    const Usage usage = full_usage(routine, routine.body[at]);
    const Effect effect = effect_of(routine, guards, at, usage);
    for (const u32 result : effect.results) std::ranges::copy(usage.reads, std::back_inserter(sources[result]));
    add_users(usage.reads, effect.acting);
  }
  while (!grown.empty()) {
    const u32 number = grown.back();
    grown.pop_back();
    add_users(sources[number], users[number]);
  }
  return users;
}

}  // namespace warpvet::sim
