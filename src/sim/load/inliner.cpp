#include "sim/load/inliner.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/text.hpp"
#include "ptx/tokens.hpp"
#include "sim/addresses.hpp"
#include "sim/checks/order.hpp"
#include "sim/load/specials.hpp"

namespace warpvet::sim {
namespace {

using ptx::Function;
using ptx::Instruction;
using ptx::Operand;
using ptx::Variable;
using Kind = Operand::Kind;

constexpr u64 kMostLocalBytes = 512 << 10;
constexpr u64 kMostParameterBytes = 32764;
constexpr std::size_t kMostCallDepth = 64;
constexpr u32 kReservedSharedBytes = 288;

struct Home {
  ptx::Space space;
  u64 address;
};

u64 align_up(u64 offset, u64 alignment) { return (offset + alignment - 1) / alignment * alignment; }

u32 allot(u32& used, const Variable& variable, u64 most, const char* what, u32 base = 0) {
  const u64 offset = align_up(base + used, variable.alignment) - base;
  if (offset + variable.bytes() > most)
    throw core::UsageError(core::cat("the kernel needs over ", most, " bytes of ", what));
  used = static_cast<u32>(offset + variable.bytes());
  return base + static_cast<u32>(offset);
}

class Inliner {
 public:
  Inliner(const ptx::Module& module, Program& program) : module_(module), program_(program) {}

  Routine run(const Function& kernel) && {
    find_shared(kernel);
    program_.static_shared_bytes = program_.reserved_shared_bytes;
    for (const Variable* variable : static_shared_)
      shared_[variable] =
          allot(program_.static_shared_bytes, *variable, kMostSharedBytes, "shared memory", kSharedBase);
    for (const Variable* variable : dynamic_shared_) {
      program_.static_shared_bytes =
          static_cast<u32>(align_up(kSharedBase + program_.static_shared_bytes, variable->alignment)) - kSharedBase;
    }
    for (const Variable* variable : dynamic_shared_) shared_[variable] = kSharedBase + program_.static_shared_bytes;
    Frame frame = open(kernel);
    for (const Operand& parameter : kernel.parameters) {
      if (parameter.kind != Kind::local) throw core::UsageError("a kernel's parameter is not in the parameter space");
      const Variable& variable = kernel.variables[parameter.index];
      const u32 offset = allot(program_.parameter_bytes, variable, kMostParameterBytes, "parameters");
      program_.parameters.push_back(
          {variable.name, variable.count == 1 ? variable.type : "b8[]", offset, static_cast<u32>(variable.bytes())});
      frame.homes[parameter.index] = {ptx::Space::param, buffer_base(0) + offset};
    }
    expand(frame);
    add(Instruction{}, "exit", {}, {});
    return std::move(routine_);
  }

 private:
  struct Frame {
    const Function& function;
    u32 first_register;
    std::map<u32, Home> homes;
  };

  Frame open(const Function& function) {
    Frame frame{function, static_cast<u32>(routine_.registers.size()), {}};
    routine_.registers.insert(routine_.registers.end(), function.registers.begin(), function.registers.end());
    return frame;
  }

  /// Only what the kernel can reach takes room.
  void find_shared(const Function& function, std::size_t depth = 0) {
    if (depth > kMostCallDepth || !reached_.insert(&function).second) return;
    for (const Instruction& instruction : function.body) {
      for (const Operand& operand : instruction.operands) {
        const Operand& named = operand.kind == Kind::address ? operand.parts[0] : operand;
        if (named.kind == Kind::function) find_shared(module_.functions[named.index], depth + 1);
        if (named.kind == Kind::special && named.name == kReservedShared)
          program_.reserved_shared_bytes = kReservedSharedBytes;
        if (named.kind != Kind::local && named.kind != Kind::global) continue;
        const Variable& variable = (named.kind == Kind::local ? function.variables : module_.variables)[named.index];
        if (variable.space != ptx::Space::shared || !shared_.try_emplace(&variable).second) continue;
        (variable.count == 0 ? dynamic_shared_ : static_shared_).push_back(&variable);
      }
    }
  }

  Home home_of(const Operand& operand, Frame& frame) {
    const Variable& variable =
        (operand.kind == Kind::local ? frame.function.variables : module_.variables)[operand.index];
    if (variable.space == ptx::Space::shared) return {variable.space, shared_[&variable]};
    if (operand.kind == Kind::global && variable.space != ptx::Space::local)
      return {variable.space, buffer_base(operand.index + 1)};
    if (operand.kind == Kind::global || variable.space == ptx::Space::global ||
        variable.space == ptx::Space::constant) {
      throw Unsupported("the simulator does not support the variable " + variable.name + " where it is declared");
    }
    // The parameters of a call are kept in local memory too.
    const auto [home, is_new] = frame.homes.try_emplace(operand.index, Home{ptx::Space::local, 0});
    if (is_new) home->second.address = allot(local_used_, variable, kMostLocalBytes, "local memory");
    program_.local_bytes = std::max(program_.local_bytes, local_used_);
    return home->second;
  }

  void rename(Operand& operand, Frame& frame) {
    for (Operand& part : operand.parts) rename(part, frame);
    if (operand.kind == Kind::reg) operand.index += frame.first_register;
    if (operand.kind != Kind::local && operand.kind != Kind::global) return;
    const Home home = home_of(operand, frame);
    const u64 address = home.address + operand.bits;
    operand = home.space == ptx::Space::shared
                  ? Operand{.kind = Kind::special, .name = core::cat(kSharedAddress, static_cast<u32>(address))}
                  : Operand{.bits = address};
  }

  Instruction renamed(Instruction instruction, Frame& frame) {
    const auto parameter =
        std::ranges::find_if(instruction.modifiers, [](const std::string& one) { return one.starts_with("param"); });
    bool is_call_parameter = !frame.function.is_entry;
    for (Operand& operand : instruction.operands) {
      if (operand.kind == Kind::address &&
          (operand.parts[0].kind == Kind::local || operand.parts[0].kind == Kind::global)) {
        const Home home = home_of(operand.parts[0], frame);
        is_call_parameter = home.space == ptx::Space::local;
        // Shared and local accesses use the low half of an address, so this one serves a generic access too.
        operand.bits += home.space == ptx::Space::shared ? kSharedWindow : is_call_parameter ? kLocalWindow : 0;
      }
      rename(operand, frame);
    }
    if (parameter != instruction.modifiers.end() && is_call_parameter) *parameter = "local";
    if (instruction.guard) rename(*instruction.guard, frame);
    return instruction;
  }

  std::size_t add(const Instruction& like, const std::string& opcode, std::vector<std::string> modifiers,
                  std::vector<Operand> operands, std::optional<Operand> guard = {}) {
    if (routine_.body.size() >= kMostOps / 4)
      throw Unsupported("the simulator does not support a kernel of over 262,144 instructions");
    routine_.body.push_back(
        {opcode, std::move(modifiers), std::move(guard), std::move(operands), like.line, like.source, like.caller});
    return routine_.body.size() - 1;
  }

  void expand(Frame& frame) {
    stack_.push_back(&frame.function);
    const std::vector<Instruction>& body = frame.function.body;
    std::vector<u32> places;
    std::vector<std::size_t> branches;
    for (const Instruction& original : body) {
      places.push_back(static_cast<u32>(routine_.body.size()));
      Instruction one = renamed(original, frame);
      const Operand next{.kind = Kind::label, .index = static_cast<u32>(places.size())};
      const Function* callee = one.opcode == "call" ? callee_of(one) : nullptr;
      if (one.guard && (callee != nullptr || one.opcode == "brx")) {
        one.guard->negated = !one.guard->negated;
        branches.push_back(add(one, "bra", {}, {next}, one.guard));
      }
      if (callee != nullptr) {
        call(one, *callee);
      } else if (one.opcode == "brx") {
        const Operand chosen{.kind = Kind::reg, .index = static_cast<u32>(routine_.registers.size())};
        routine_.registers.push_back({"", "pred"});
        for (std::size_t label = 1; label < one.operands.size(); ++label) {
          add(one, "setp", {"eq", "u32"}, {chosen, one.operands[0], {.bits = label - 1}});
          branches.push_back(add(one, "bra", {}, {one.operands[label]}, chosen));
        }
        add(one, "trap", {}, {});
      } else if (one.opcode == "ret") {
        branches.push_back(add(one, frame.function.is_entry ? "exit" : "bra", {},
                               {{.kind = Kind::label, .index = static_cast<u32>(body.size())}}, one.guard));
      } else {
        const std::size_t added = add(one, one.opcode, std::move(one.modifiers), std::move(one.operands), one.guard);
        if (one.opcode == "bra") branches.push_back(added);
      }
    }
    places.push_back(static_cast<u32>(routine_.body.size()));
    for (const std::size_t branch : branches) {
      u32& label = routine_.body[branch].operands[0].index;
      label = places[label];
    }
    stack_.pop_back();
  }

  const Function* callee_of(const Instruction& call) const {
    const auto named = std::ranges::find(call.operands, Kind::function, &Operand::kind);
    if (named == call.operands.end() || stack_.size() > kMostCallDepth) return nullptr;
    const Function* callee = &module_.functions[named->index];
    return callee->is_defined && !callee->is_entry && std::ranges::count(stack_, callee) == 0 ? callee : nullptr;
  }

  void call(const Instruction& site, const Function& callee) {
    const bool has_results = site.operands[0].kind == Kind::list;
    const std::vector<Operand> none;
    const std::vector<Operand>& results = has_results ? site.operands[0].parts : none;
    const std::vector<Operand>& arguments = site.operands.back().kind == Kind::list ? site.operands.back().parts : none;
    if (results.size() != callee.returns.size() || arguments.size() != callee.parameters.size()) {
      throw ptx::ParseError(site.line, "a call does not match the parameters of " + callee.name);
    }
    const u32 local_before = local_used_;
    Frame frame = open(callee);
    const auto pass = [&](Operand formal, const Operand& actual, bool is_result) {
      if (formal.kind != Kind::reg) return;
      const std::string& type = callee.registers[formal.index].type;
      rename(formal, frame);
      add(site, "mov", {type}, {is_result ? actual : formal, is_result ? formal : actual});
    };
    for (const auto& [formals, actuals] : {std::tie(callee.parameters, arguments), std::tie(callee.returns, results)}) {
      for (std::size_t at = 0; at < formals.size(); ++at) {
        if (formals[at].kind != Kind::local) continue;
        if (actuals[at].kind != Kind::integer)
          throw Unsupported("the simulator does not support a register passed as a .param");
        frame.homes[formals[at].index] = {ptx::Space::local, actuals[at].bits};
      }
    }
    for (std::size_t at = 0; at < arguments.size(); ++at) pass(callee.parameters[at], arguments[at], false);
    expand(frame);
    for (std::size_t at = 0; at < results.size(); ++at) pass(callee.returns[at], results[at], true);
    local_used_ = local_before;
  }

  const ptx::Module& module_;
  Program& program_;
  Routine routine_;
  std::set<const Function*> reached_;
  std::map<const Variable*, u32> shared_;
  std::vector<const Variable*> static_shared_;
  std::vector<const Variable*> dynamic_shared_;
  std::vector<const Function*> stack_;
  u32 local_used_ = 0;
};

}  // namespace

Routine inline_calls(const ptx::Module& module, const Function& kernel, Program& program) {
  return Inliner(module, program).run(kernel);
}

}  // namespace warpvet::sim
