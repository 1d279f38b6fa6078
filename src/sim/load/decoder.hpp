// What the instruction families see of an instruction, and how they turn it into ops.
//
// A modifier that no one takes makes the instruction unsupported, so an unknown form is never guessed at.
#pragma once

#include <initializer_list>
#include <map>
#include <span>

#include "sim/addresses.hpp"
#include "sim/launch.hpp"
#include "sim/load/rows.hpp"
#include "sim/load/users.hpp"
#include "sim/math/formats.hpp"
#include "sim/simd.hpp"

namespace warpvet::sim {

struct Type {
  enum class Kind : u8 { predicate, bits, natural, integer, real };

  Kind kind = Kind::bits;
  u32 width = 32;  ///< Of the whole, in bits.
  u32 count = 1;   ///< Of values packed in it.
  Format format;

  bool is_signed() const { return kind == Kind::integer; }
  bool is_real() const { return kind == Kind::real; }
  bool is_predicate() const { return kind == Kind::predicate; }
};

inline constexpr Type kPredicate{Type::Kind::predicate, 1};
inline constexpr Type kB32{};
inline constexpr Type kB64{.width = 64};

struct Address {
  Slot base;
  u64 offset = 0;

  u64 at(const Registers& registers, u32 lane) const { return registers.get(base, lane) + offset; }
  /// For an operand in tensor memory.
  u32 tensor(const Registers& registers, u32 lane) const { return static_cast<u32>(at(registers, lane)); }
};

/// Thrown by Decoder::unsupported. It becomes an op that refuses if it is ever reached.
struct UnknownForm {
  std::string detail;
};

class Decoder {
 public:
  Decoder(const ptx::Module& source, const Routine& routine, Program& target);

  /// Decodes the instruction with `family`, which may be null.
  void decode(const ptx::Instruction& instruction, void (*family)(Decoder&));
  /// Once all are decoded.
  void finish();
  const Rows& rows() const { return rows_; }

  const std::string& opcode() const { return instruction_->opcode; }
  bool has(std::string_view modifier) const;
  bool take(std::string_view modifier);
  /// Takes the first of them that it has, and gives its place in the list, or else -1.
  int choose(std::initializer_list<std::string_view> modifiers);
  int must_choose(std::initializer_list<std::string_view> modifiers);
  void ignore(std::initializer_list<std::string_view> modifiers);
  /// Takes a modifier such as "x4" or "m16n8k16", and gives its numbers.
  std::vector<u32> numbers(std::string_view letters);
  Type peek_type() const;
  Type type();
  std::optional<Rounding> rounding();
  Space space();

  std::size_t count() const { return instruction_->operands.size(); }
  const ptx::Operand& operand(std::size_t index) const;
  /// The parts of a vector, or else the operand alone.
  std::span<const ptx::Operand> parts(std::size_t index) const;
  Slot in(const ptx::Operand& operand, Type type);
  Slot in(std::size_t index, Type type = kB32) { return in(operand(index), type); }
  Slot out(const ptx::Operand& operand, Type type);
  Slot out(std::size_t index, Type type = kB32) { return out(operand(index), type); }
  /// These allow a register that is wider than the type, as ld, st and cvt do.
  Slot loose_in(const ptx::Operand& operand, Type type) { return in(operand, widened(operand, type)); }
  Slot loose_out(const ptx::Operand& operand, Type type) { return out(operand, widened(operand, type)); }
  std::vector<Slot> ins(std::size_t index, Type type, std::size_t expected);
  std::vector<Slot> outs(std::size_t index, Type type, std::size_t expected);
  /// For `d|p`, where the predicate may be left out.
  std::pair<Slot, Slot> out_pair(std::size_t index, Type type);
  bool is_predicate(std::size_t index) const;
  bool is_used(std::size_t index) const;
  /// The warps that throw this result away, while others use it.
  Mask spare_warps(std::size_t index) const;
  u64 literal(std::size_t index) const;
  Address address(std::size_t index);
  Slot constant(u64 value, Type type = kB32);
  /// The predicate that add.cc and its kin pass on.
  Slot carry() const { return carry_; }

  template <class Action>
  void emit(Action action, Flow flow = Flow::plain, Slot members = {}) {
    const auto closure = std::make_shared<const Action>(std::move(action));
    add({fastest<Action, Warp&, Mask>(), closure.get(), {}, members, 0, flow}, closure);
  }

  /// For an action whose time does not go in loops over the lanes.
  template <class Action>
  void emit_scalar(Action action, Flow flow = Flow::plain, Slot members = {}) {
    const auto closure = std::make_shared<const Action>(std::move(action));
    const auto run = [](const void* stored, Warp& warp, Mask lanes) {
      (*static_cast<const Action*>(stored))(warp, lanes);
    };
    add({run, closure.get(), {}, members, 0, flow}, closure);
  }

  void emit_jump(Flow flow, u32 label = 0) { add({.target = label, .flow = flow}, nullptr); }
  /// Makes the ops that follow wait for the whole warp, and stops the launch if a part of it never runs them.
  void require_whole_warp(Problem problem = Problem::illegal);
  void require_target(std::string_view target) const;

  [[noreturn]] void unsupported(const std::string& detail = "") const { throw UnknownForm{detail}; }
  [[noreturn]] void malformed(const std::string& what) const;

  const ptx::Module& module;
  Program& program;

 private:
  void add(Op op, std::shared_ptr<const void> closure);
  Type widened(const ptx::Operand& operand, Type type) const;
  Slot register_slot(const ptx::Operand& operand, Type type) const;
  Slot special(const std::string& name, Type type);
  Slot new_row(Type type);

  const Routine& routine_;
  Rows rows_;
  std::vector<Mask> users_;
  Slot carry_;
  const ptx::Instruction* instruction_ = nullptr;
  std::vector<std::string_view> modifiers_;
  std::vector<u32> first_ops_;
  std::map<std::pair<u64, u32>, Slot> constants_;
  std::map<std::pair<std::string, bool>, Slot> specials_;
};

}  // namespace warpvet::sim
