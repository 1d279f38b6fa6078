#include "sim/load/loops.hpp"

#include <map>
#include <set>
#include <utility>

#include "sim/block.hpp"

namespace warpvet::sim {
namespace {

using ptx::Instruction;
using ptx::Operand;

// Turns are left out in multiples of this, so that a buffer which is chosen by the turn's number stays in step.
constexpr s64 kStride = 24;
constexpr std::size_t kMostTerms = 8;

/// A constant, plus multiples of what registers hold at the start of a turn. It wraps as registers do.
struct Sum {
  u64 constant = 0;
  std::map<u32, u64> factors;

  Sum& add(const Sum& other, u64 factor) {
    constant += factor * other.constant;
    for (const auto& [number, own] : other.factors) factors[number] += factor * own;
    std::erase_if(factors, [](const auto& term) { return term.second == 0; });
    return *this;
  }
};

struct CountedLoop {
  std::map<u32, Sum> steps;  ///< What a turn adds to each counter.
  Sum left, right;           ///< What the exit compares.
  Sum closing;               ///< What a turn adds to their difference.
  bool is_wide = false;
  bool is_unsigned = false;
};

bool is_whole_number(const std::string& type) {
  static const std::set<std::string_view> kTypes = {"s32", "u32", "b32", "s64", "u64", "b64"};
  return kTypes.contains(type);
}

std::size_t target_of(const Instruction& branch) { return branch.operands[0].index; }

/// The instructions from a backward branch's target to that branch.
class Body {
 public:
  Body(const Routine& routine, const std::vector<std::size_t>& branches, std::size_t last)
      : routine_(routine), branches_(branches), first_(target_of(routine.body[last])), last_(last) {}

  std::optional<CountedLoop> count() {
    const std::optional<std::size_t> exit = find_only_exit();
    if (!exit || !follow_one_turn(*exit)) return std::nullopt;
    std::set<u32> stale;
    for (const u32 number : carried_) {
      std::optional<Sum> step = values_.contains(number) ? values_.at(number) : Sum{0, {{number, 1}}};
      if (step) step->add({0, {{number, 1}}}, ~u64{0});
      if (!step || std::ranges::any_of(step->factors, [&](const auto& one) { return values_.contains(one.first); })) {
        stale.insert(number);
      } else if (values_.contains(number)) {
        loop_.steps[number] = *step;
      }
    }
    const Sum difference = Sum(loop_.left).add(loop_.right, ~u64{0});
    for (const auto& [number, factor] : difference.factors) {
      if (loop_.steps.contains(number)) loop_.closing.add(loop_.steps.at(number), factor);
    }
    return steers(std::move(stale)) ? std::nullopt : std::optional(loop_);
  }

 private:
  std::span<const Instruction> instructions() const {
    return std::span(routine_.body).subspan(first_, last_ + 1 - first_);
  }

  /// Also marks what an inner branch may pass over or repeat.
  std::optional<std::size_t> find_only_exit() {
    std::vector<std::size_t> exits;
    if (routine_.body[last_].guard) exits.push_back(last_);
    is_uncertain_.assign(last_ + 1 - first_, false);
    for (const std::size_t at : branches_) {
      const std::size_t target = target_of(routine_.body[at]);
      const bool lands_inside = target > first_ && target <= last_;
      if (at < first_ || at > last_) {
        if (lands_inside) return std::nullopt;
      } else if (lands_inside) {
        joins_.insert(target);
        for (std::size_t one = std::min(at + 1, target); one < std::max(at + 1, target); ++one)
          is_uncertain_[one - first_] = true;
      } else if (at != last_) {
        if (target == first_) return std::nullopt;
        exits.push_back(at);
      }
    }
    const bool is_plain = exits.size() == 1 && !is_uncertain_[exits[0] - first_] && routine_.body[exits[0]].guard;
    return is_plain ? std::optional(exits[0]) : std::nullopt;
  }

  /// False if the exit's comparison is not known, or if other warps may count this one's turns.
  bool follow_one_turn(std::size_t exit) {
    std::set<u32> defined;
    std::set<u32> defined_in_run;
    bool knows_exit = false;
    for (std::size_t at = first_; at <= last_; ++at) {
      const Instruction& one = routine_.body[at];
      if (one.opcode == "exit" || one.opcode == "mbarrier" || one.has("arrive")) return false;
      const bool is_certain = !one.guard && !is_uncertain_[at - first_];
      const Usage usage = usage_of(one);
      if (joins_.contains(at)) defined_in_run.clear();
      for (const u32 number : usage.reads) {
        if (!defined.contains(number) && !defined_in_run.contains(number)) carried_.insert(number);
      }
      const std::optional<Sum> result = is_certain && usage.writes.size() == 1 ? result_of(one) : std::nullopt;
      for (const u32 number : usage.writes) {
        if (at < exit && number == routine_.body[exit].guard->index) knows_exit = is_certain && read_comparison(one);
        values_[number] = result;
        if (!one.guard) (is_certain ? defined : defined_in_run).insert(number);
      }
    }
    return knows_exit;
  }

  std::optional<Sum> value_of(const Operand& operand) const {
    if (operand.kind == Operand::Kind::integer) return Sum{operand.bits};
    if (operand.kind != Operand::Kind::reg) return std::nullopt;
    return values_.contains(operand.index) ? values_.at(operand.index) : Sum{0, {{operand.index, 1}}};
  }

  std::optional<Sum> result_of(const Instruction& one) const {
    if (one.modifiers.empty() || !std::ranges::all_of(one.modifiers, is_whole_number) || one.operands.size() < 2 ||
        one.operands[0].kind != Operand::Kind::reg) {
      return std::nullopt;
    }
    std::optional<Sum> sum = value_of(one.operands[1]);
    const bool narrows = one.opcode == "cvt" && one.modifiers[0].ends_with("32") &&
                         !routine_.registers[one.operands[0].index].type.ends_with("64");
    if (one.opcode == "mov" || narrows) return sum;
    const std::optional<Sum> other = one.operands.size() == 3 ? value_of(one.operands[2]) : std::nullopt;
    if (!sum || !other || (one.opcode != "add" && one.opcode != "sub")) return std::nullopt;
    sum->add(*other, one.opcode == "add" ? 1 : ~u64{0});
    return sum->factors.size() <= kMostTerms ? sum : std::nullopt;
  }

  bool read_comparison(const Instruction& one) {
    if (one.opcode != "setp" || one.operands.size() != 3 || one.modifiers.size() != 2) return false;
    const auto left = value_of(one.operands[1]);
    const auto right = value_of(one.operands[2]);
    if (!left || !right || !is_whole_number(one.modifiers[1])) return false;
    loop_ = {{}, *left, *right, {}, one.modifiers[1].ends_with("64"), one.modifiers[1] == "u32"};
    return true;
  }

  /// Whether any of these registers reaches a guard, or an address outside shared memory.
  bool steers(std::set<u32> stale) const {
    const auto is_stale = [&](u32 number) { return stale.contains(number); };
    for (std::size_t known = 0; std::exchange(known, stale.size()) != stale.size();) {
      for (const Instruction& one : instructions()) {
        const Usage usage = usage_of(one);
        if (std::ranges::any_of(usage.reads, is_stale)) stale.insert(usage.writes.begin(), usage.writes.end());
      }
    }
    const auto is_stale_address = [&](const Operand& operand) {
      if (operand.kind != Operand::Kind::address || operand.parts[0].kind != Operand::Kind::reg) return false;
      return is_stale(operand.parts[0].index) && routine_.registers[operand.parts[0].index].type.ends_with("64");
    };
    return std::ranges::any_of(instructions(), [&](const Instruction& one) {
      return (one.guard && is_stale(one.guard->index)) || std::ranges::any_of(one.operands, is_stale_address);
    });
  }

  const Routine& routine_;
  const std::vector<std::size_t>& branches_;
  std::size_t first_, last_;
  std::vector<bool> is_uncertain_;
  std::set<std::size_t> joins_;
  std::map<u32, std::optional<Sum>> values_;  ///< Of each register that the turn has written so far.
  std::set<u32> carried_;                     ///< Those whose value from before the turn may be read.
  CountedLoop loop_;
};

/// Takes the place of a loop's first op.
struct Shortcut {
  CountedLoop loop;
  std::shared_ptr<const Rows> rows;
  Op first;

  static void run(const void* closure, Warp& warp, Mask lanes) {
    const auto& self = *static_cast<const Shortcut*>(closure);
    if (warp.block.launch.is_sampled) self.leave_out_half(warp.registers, lanes);
    self.first.run(self.first.closure, warp, lanes);
  }

  /// So the turns that run are spread over the loop, and the last few dozen all do.
  void leave_out_half(Registers& registers, Mask lanes) const {
    s64 turns = INT64_MAX;
    for_lanes(lanes, [&](u32 lane) { turns = std::min(turns, turns_left(registers, lane)); });
    const s64 left_out = turns / 2 / kStride * kStride;
    if (left_out <= 0) return;
    for (const auto& [number, step] : loop.steps) {
      const Slot slot = rows->slots[number];
      for_lanes(lanes, [&, &step = step](u32 lane) {
        registers.put(slot, lane,
                      registers.get(slot, lane) + static_cast<u64>(left_out) * value(step, registers, lane));
      });
    }
  }

  /// Until the two sides meet, their comparison cannot change.
  s64 turns_left(const Registers& registers, u32 lane) const {
    const auto extended = [&](const Sum& sum, bool is_unsigned) {
      const u64 bits = value(sum, registers, lane);
      return loop.is_wide ? bits : is_unsigned ? static_cast<u32>(bits) : static_cast<u64>(static_cast<s32>(bits));
    };
    const auto gap = static_cast<s64>(extended(loop.right, loop.is_unsigned) - extended(loop.left, loop.is_unsigned));
    const auto closing = static_cast<s64>(extended(loop.closing, false));
    return closing == 0 || gap == INT64_MIN ? 0 : gap / closing;
  }

  u64 value(const Sum& sum, const Registers& registers, u32 lane) const {
    u64 total = sum.constant;
    for (const auto& [number, factor] : sum.factors) total += factor * registers.get(rows->slots[number], lane);
    return total;
  }
};

/// A register of another type has no row of 32 values to read.
bool reads_only_numbers(const Routine& routine, const CountedLoop& loop) {
  const auto is_plain = [&](const Sum& sum) {
    return std::ranges::all_of(sum.factors,
                               [&](const auto& term) { return is_whole_number(routine.registers[term.first].type); });
  };
  return is_plain(loop.left) && is_plain(loop.right) && std::ranges::all_of(loop.steps, [&](const auto& step) {
           return is_whole_number(routine.registers[step.first].type) && is_plain(step.second);
         });
}

}  // namespace

void shorten_counted_loops(const Routine& routine, const Rows& rows, std::span<const u32> first_ops, Program& program) {
  std::vector<std::size_t> branches;
  for (std::size_t at = 0; at < routine.body.size(); ++at) {
    if (routine.body[at].opcode == "bra") branches.push_back(at);
  }
  std::shared_ptr<const Rows> kept;
  for (const std::size_t at : branches) {
    const std::size_t first = target_of(routine.body[at]);
    if (first >= at || routine.body[first].guard || first_ops[first] == first_ops[first + 1]) continue;
    Op& op = program.ops[first_ops[first]];
    const auto loop = op.run != nullptr ? Body(routine, branches, at).count() : std::nullopt;
    if (!loop || !reads_only_numbers(routine, *loop)) continue;
    if (!kept) kept = std::make_shared<const Rows>(rows);
    const auto shortcut = std::make_shared<const Shortcut>(Shortcut{*loop, kept, op});
    op.run = Shortcut::run;
    op.closure = shortcut.get();
    program.closures.push_back(shortcut);
  }
}

}  // namespace warpvet::sim
