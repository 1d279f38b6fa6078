#include "sim/load/rows.hpp"

#include <algorithm>

namespace warpvet::sim {
namespace {

using ptx::Operand;
using Kind = Operand::Kind;

enum Width : u8 { predicate, narrow, wide };

struct Life {
  std::size_t first = SIZE_MAX;
  std::size_t last = 0;
  bool is_brief = true;
};

void collect(const Operand& operand, std::vector<u32>& registers) {
  if (operand.kind == Kind::reg) registers.push_back(operand.index);
  for (const Operand& part : operand.parts) collect(part, registers);
}

bool writes_first_operand(const ptx::Instruction& instruction) {
  const std::string& opcode = instruction.opcode;
  if (instruction.operands.empty() || instruction.operands[0].kind == Kind::address) return false;
  if (opcode == "bar" || opcode == "barrier") return instruction.has("red");
  if (opcode == "tcgen05") return instruction.has("ld");
  return opcode != "nanosleep" && opcode != "call";
}

std::vector<Life> lives_of(const Routine& routine, std::vector<bool>& is_read) {
  std::vector<bool> starts_run(routine.body.size() + 1);
  for (std::size_t at = 0; at < routine.body.size(); ++at) {
    if (routine.body[at].opcode == "bra") starts_run[at + 1] = starts_run[routine.body[at].operands[0].index] = true;
  }
  std::vector<Life> lives(routine.registers.size());
  std::size_t run = 0;
  for (std::size_t at = 0; at < routine.body.size(); ++at) {
    if (starts_run[at]) run = at;
    const Usage usage = usage_of(routine.body[at]);
    const auto touch = [&](u32 number, bool defines) {
      Life& life = lives[number];
      life.is_brief = life.is_brief && (life.first == SIZE_MAX ? defines : life.first >= run);
      life.first = std::min(life.first, at);
      life.last = at;
    };
    for (const u32 number : usage.reads) {
      touch(number, false);
      is_read[number] = true;
    }
    for (const u32 number : usage.writes) touch(number, !routine.body[at].guard);
  }
  return lives;
}

}  // namespace

Usage usage_of(const ptx::Instruction& instruction) {
  Usage usage;
  const bool writes = writes_first_operand(instruction);
  if (writes) collect(instruction.operands[0], usage.writes);
  const bool reads_all = !writes || instruction.opcode == "wgmma";
  for (std::size_t at = reads_all ? 0 : 1; at < instruction.operands.size(); ++at)
    collect(instruction.operands[at], usage.reads);
  if (instruction.guard) collect(*instruction.guard, usage.reads);
  return usage;
}

Rows assign_rows(const Routine& routine) {
  Rows rows{std::vector<Slot>(routine.registers.size()), std::vector<bool>(routine.registers.size())};
  const std::vector<Life> lives = lives_of(routine, rows.is_read);
  // At each instruction, rows are taken before any is given back, so a result never shares with a source.
  std::vector<std::tuple<std::size_t, bool, u32>> events;
  for (u32 number = 0; number < lives.size(); ++number) {
    if (lives[number].first == SIZE_MAX) continue;
    events.emplace_back(lives[number].first, false, number);
    if (lives[number].is_brief) events.emplace_back(lives[number].last, true, number);
  }
  std::ranges::sort(events);
  std::array<std::vector<u32>, 3> spare;
  std::vector<u32> unused_predicates;
  for (const auto& [at, ends, number] : events) {
    const std::string& type = routine.registers[number].type;
    const Width width = type == "pred" ? predicate : type.ends_with("64") ? wide : narrow;
    if (ends) {
      spare[width].push_back(rows.slots[number].offset);
      continue;
    }
    if (width == predicate && unused_predicates.empty()) {
      for (u32 part = 0; part < kLanes; ++part, rows.bytes += sizeof(Mask)) unused_predicates.push_back(rows.bytes);
    }
    std::vector<u32>& pool = lives[number].is_brief && !spare[width].empty() ? spare[width] : unused_predicates;
    u32 offset = rows.bytes;
    if (width == predicate || &pool != &unused_predicates) {
      offset = pool.back();
      pool.pop_back();
    } else {
      rows.bytes += width == wide ? kWideRow : kNarrowRow;
    }
    rows.slots[number] = {.offset = offset, .is_wide = width == wide};
  }
  return rows;
}

}  // namespace warpvet::sim
