#include "sim/load/decoder.hpp"

#include <charconv>

#include "core/text.hpp"
#include "ptx/tokens.hpp"
#include "sim/block.hpp"
#include "sim/load/specials.hpp"

namespace warpvet::sim {
namespace {

using ptx::Operand;
using Kind = Operand::Kind;
using enum Type::Kind;

constexpr u32 kMostRegisterBytes = 16 << 20;

const Type* find_type(std::string_view name) {
  static const std::map<std::string_view, Type> kTypes = {{"pred", kPredicate},
                                                          {"b8", {bits, 8}},
                                                          {"b16", {bits, 16}},
                                                          {"b32", kB32},
                                                          {"b64", kB64},
                                                          {"u8", {natural, 8}},
                                                          {"u16", {natural, 16}},
                                                          {"u32", {natural, 32}},
                                                          {"u64", {natural, 64}},
                                                          {"s8", {integer, 8}},
                                                          {"s16", {integer, 16}},
                                                          {"s32", {integer, 32}},
                                                          {"s64", {integer, 64}},
                                                          {"u16x2", {natural, 32, 2}},
                                                          {"s16x2", {integer, 32, 2}},
                                                          {"f16", {real, 16, 1, kF16}},
                                                          {"bf16", {real, 16, 1, kBF16}},
                                                          {"tf32", {real, 32, 1, kTF32}},
                                                          {"f32", {real, 32, 1, kF32}},
                                                          {"f64", {real, 64, 1, kF64}},
                                                          {"f16x2", {real, 32, 2, kF16}},
                                                          {"bf16x2", {real, 32, 2, kBF16}},
                                                          {"f32x2", {real, 64, 2, kF32}},
                                                          {"e4m3x2", {real, 16, 2, kE4M3}},
                                                          {"e5m2x2", {real, 16, 2, kE5M2}},
                                                          {"e2m3x2", {real, 16, 2, kE2M3}},
                                                          {"e3m2x2", {real, 16, 2, kE3M2}},
                                                          {"e2m1x2", {real, 8, 2, kE2M1}}};
  const auto found = kTypes.find(name);
  return found == kTypes.end() ? nullptr : &found->second;
}

Site site_of(const ptx::Module& module, const ptx::Instruction& instruction) {
  const auto file = [&](ptx::SourcePlace place) {
    const auto found = module.files.find(place.file);
    return found == module.files.end() ? std::string() : found->second;
  };
  auto [reads, writes] = usage_of(instruction);
  Site site{instruction.opcode, file(instruction.caller), instruction.caller.line, "",
            instruction.line,   std::move(reads),         std::move(writes)};
  site.is_move = instruction.opcode == "mov";
  site.is_wgmma = instruction.opcode == "wgmma";
  site.is_tcgen05 = instruction.opcode == "tcgen05";
  for (const std::string& modifier : instruction.modifiers) site.spelling += "." + modifier;
  if (instruction.source.file != instruction.caller.file && instruction.source.line != 0) {
    const std::string path = file(instruction.source);
    site.inlined = core::cat(path.substr(path.rfind('/') + 1), ":", instruction.source.line);
  }
  return site;
}

}  // namespace

Decoder::Decoder(const ptx::Module& source, const Routine& routine, Program& target)
    : module(source),
      program(target),
      routine_(routine),
      rows_(assign_rows(routine)),
      users_(users_of_registers(routine, target)),
      carry_(new_row(kB32)) {}

void Decoder::decode(const ptx::Instruction& instruction, void (*family)(Decoder&)) {
  instruction_ = &instruction;
  modifiers_.assign(instruction.modifiers.begin(), instruction.modifiers.end());
  first_ops_.push_back(static_cast<u32>(program.ops.size()));
  try {
    if (family == nullptr) unsupported();
    family(*this);
    if (!modifiers_.empty()) unsupported("the modifier ." + std::string(modifiers_.front()));
  } catch (const UnknownForm& form) {
    program.ops.resize(first_ops_.back());
    program.sites.resize(first_ops_.back());
    emit_scalar([detail = form.detail.empty() ? "this instruction" : form.detail](Warp& warp, Mask) {
      warp.block.reporter.unsupported(warp.op, detail);
    });
  }
}

void Decoder::finish() {
  for (Op& op : program.ops) {
    if (op.flow == Flow::branch) op.target = first_ops_.at(op.target);
  }
  if (rows_.bytes > kMostRegisterBytes)
    throw Unsupported("the simulator does not support a kernel with so many live registers");
  program.register_bytes = rows_.bytes;
  program.ordinary_register_bytes = carry_.offset + kNarrowRow;
  program.register_count = static_cast<u32>(routine_.registers.size());
}

void Decoder::add(Op op, std::shared_ptr<const void> closure) {
  op.guard = instruction_->guard ? in(*instruction_->guard, kPredicate) : constant(1, kPredicate);
  program.ops.push_back(op);
  program.sites.push_back(site_of(module, *instruction_));
  program.sites.back().is_guarded = instruction_->guard.has_value();
  program.closures.push_back(std::move(closure));
}

void Decoder::require_whole_warp(Problem problem) {
  emit_scalar(
      [problem](Warp& warp, Mask lanes) {
        if (lanes != kAllLanes)
          warp.stop(problem, lanes, "runs an instruction for a whole warp with only lanes " + hex(lanes));
      },
      Flow::collective, constant(kAllLanes));
  // The op that follows answers for the registers.
  program.sites.back().reads.clear();
  program.sites.back().writes.clear();
}

void Decoder::require_target(std::string_view target) const {
  if (!module.target.starts_with(target)) malformed(core::cat("needs ", target, ", and the target is ", module.target));
}

void Decoder::malformed(const std::string& what) const {
  throw ptx::ParseError(instruction_->line, opcode().substr(0, 60) + " " + what);
}

bool Decoder::has(std::string_view modifier) const { return std::ranges::count(modifiers_, modifier) != 0; }

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::choose(std::initializer_list<std::string_view> modifiers) {
  const auto found = std::ranges::find_first_of(modifiers_, modifiers);
  if (found == modifiers_.end()) return -1;
  const auto place = std::ranges::find(modifiers, *found) - modifiers.begin();
  modifiers_.erase(found);
  return static_cast<int>(place);
}

int Decoder::must_choose(std::initializer_list<std::string_view> modifiers) {
  const int place = choose(modifiers);
  if (place < 0) unsupported();
  return place;
}

void Decoder::ignore(std::initializer_list<std::string_view> modifiers) {
  while (choose(modifiers) >= 0) {
  }
}

std::vector<u32> Decoder::numbers(std::string_view letters) {
  for (const std::string_view modifier : modifiers_) {
    std::vector<u32> found;
    const char* at = modifier.begin();
    for (const char letter : letters) {
      if (at == modifier.end() || *at != letter) break;
      const auto [end, error] = std::from_chars(at + 1, modifier.end(), found.emplace_back());
      at = error == std::errc() ? end : modifier.begin();
    }
    if (found.size() == letters.size() && at == modifier.end() && take(modifier)) return found;
  }
  unsupported();
}

Type Decoder::peek_type() const {
  const auto found = std::ranges::find_if(modifiers_, find_type);
  if (found == modifiers_.end()) unsupported();
  return *find_type(*found);
}

Type Decoder::type() {
  const Type found = peek_type();
  modifiers_.erase(std::ranges::find_if(modifiers_, find_type));
  return found;
}

std::optional<Rounding> Decoder::rounding() {
  const int place = choose({"rn", "rm", "rp", "rz"});
  return place < 0 ? std::nullopt : std::optional(static_cast<Rounding>(place));
}

Space Decoder::space() {
  const int place =
      choose({"local", "shared", "shared::cta", "shared::cluster", "global", "const", "param", "param::entry"});
  constexpr std::array kSpaces = {Space::generic, Space::local, Space::shared, Space::shared, Space::cluster};
  return place < 4 ? kSpaces[place + 1] : Space::global;
}

const Operand& Decoder::operand(std::size_t index) const {
  if (index >= count()) malformed("has too few operands");
  return instruction_->operands[index];
}

std::span<const Operand> Decoder::parts(std::size_t index) const {
  const Operand& whole = operand(index);
  return whole.kind == Kind::vector ? std::span(whole.parts) : std::span(&whole, 1);
}

Type Decoder::widened(const Operand& operand, Type type) const {
  if (operand.kind == Kind::reg && rows_.slots[operand.index].is_wide) type.width = 64;
  return type;
}

Slot Decoder::register_slot(const Operand& operand, Type type) const {
  const ptx::Register& declared = routine_.registers[operand.index];
  if (declared.type == "b128") unsupported("128-bit registers");
  Slot slot = rows_.slots[operand.index];
  if ((declared.type == "pred") != type.is_predicate() || slot.is_wide != (type.width == 64) || operand.bits != 0 ||
      (operand.negated && !type.is_predicate())) {
    malformed("cannot take " + declared.name.substr(0, 60) + ", which is ." + declared.type);
  }
  slot.is_negated = operand.negated;
  return slot;
}

Slot Decoder::in(const Operand& operand, Type type) {
  switch (operand.kind) {
    case Kind::reg:
      return register_slot(operand, type);
    case Kind::special:
      return special(operand.name, type);
    case Kind::integer:
      return constant(type.is_real() && type.count == 1
                          ? type.format.encode(static_cast<double>(static_cast<s64>(operand.bits)))
                          : operand.bits,
                      type);
    case Kind::float32:
    case Kind::float64: {
      const Format written = operand.kind == Kind::float32 ? kF32 : kF64;
      const Format wanted = type.is_real() && type.format != kTF32 ? type.format : type.width == 64 ? kF64 : kF32;
      return constant(written == wanted ? operand.bits : wanted.encode(written.decode(operand.bits)), type);
    }
    case Kind::vector:
      if (operand.parts.size() == 1) return in(operand.parts[0], type);
      break;
    case Kind::function:
      unsupported("the address of a function");
    default:
      break;
  }
  malformed("has an operand that is not a value");
}

Slot Decoder::out(const Operand& operand, Type type) {
  if (operand.kind == Kind::sink) return {.offset = kSink.offset, .is_wide = type.width == 64};
  if (operand.kind == Kind::vector && operand.parts.size() == 1) return out(operand.parts[0], type);
  if (operand.kind != Kind::reg || operand.negated) malformed("has a result that is not a register");
  return register_slot(operand, type);
}

std::vector<Slot> Decoder::ins(std::size_t index, Type type, std::size_t expected) {
  if (parts(index).size() != expected) malformed(core::cat("needs a vector of ", expected));
  std::vector<Slot> slots;
  for (const Operand& part : parts(index)) slots.push_back(in(part, type));
  return slots;
}

std::vector<Slot> Decoder::outs(std::size_t index, Type type, std::size_t expected) {
  if (parts(index).size() != expected) malformed(core::cat("needs a vector of ", expected));
  std::vector<Slot> slots;
  for (const Operand& part : parts(index)) slots.push_back(out(part, type));
  return slots;
}

std::pair<Slot, Slot> Decoder::out_pair(std::size_t index, Type type) {
  const Operand& whole = operand(index);
  if (whole.kind != Kind::pair) return {out(whole, type), kSink};
  return {out(whole.parts[0], type), out(whole.parts[1], kPredicate)};
}

bool Decoder::is_predicate(std::size_t index) const {
  return operand(index).kind == Kind::reg && routine_.registers[operand(index).index].type == "pred";
}

bool Decoder::is_used(std::size_t index) const {
  return std::ranges::any_of(parts(index),
                             [&](const Operand& part) { return part.kind == Kind::reg && rows_.is_read[part.index]; });
}

Mask Decoder::spare_warps(std::size_t index) const {
  Mask users = 0;
  for (const Operand& part : parts(index)) users |= part.kind == Kind::reg ? users_[part.index] : 0;
  return users == 0 ? 0 : ~users;
}

u64 Decoder::literal(std::size_t index) const {
  if (operand(index).kind != Kind::integer) malformed("needs an integer constant");
  return operand(index).bits;
}

Address Decoder::address(std::size_t index) {
  const Operand& whole = operand(index);
  if (whole.kind != Kind::address) malformed("needs an address");
  const Operand& base = whole.parts[0];
  return {base.kind == Kind::reg ? loose_in(base, kB32) : in(base, kB64), whole.bits};
}

Slot Decoder::constant(u64 value, Type type) {
  const u32 width = type.is_predicate() ? 1 : type.width == 64 ? 64 : 32;
  const auto [known, is_new] = constants_.try_emplace({value, width});
  if (!is_new) return known->second;
  const std::size_t offset = program.constants.size() * sizeof(CacheLine);
  program.constants.resize(program.constants.size() + (width == 64 ? kWideRow : kNarrowRow) / sizeof(CacheLine));
  Slot slot{.offset = static_cast<u32>(offset), .is_wide = width == 64};
  Registers pool(reinterpret_cast<std::byte*>(program.constants.data()), nullptr);
  for (u32 lane = 0; lane < kLanes; ++lane) pool.put(slot, lane, width != 1 ? value : value != 0 ? kAllLanes : 0);
  slot.is_constant = true;
  return known->second = slot;
}

Slot Decoder::new_row(Type type) {
  const Slot slot{.offset = rows_.bytes, .is_wide = type.width == 64};
  rows_.bytes += slot.is_wide ? kWideRow : kNarrowRow;
  return slot;
}

Slot Decoder::special(const std::string& name, Type type) {
  auto fixed = find_special(name);
  const bool is_clock = name.starts_with("%clock") || name.starts_with("%globaltimer");
  if (!fixed || type.is_predicate()) unsupported("the register " + name.substr(0, 60));
  const auto [known, is_new] = specials_.try_emplace({name, type.width == 64});
  if (is_new) {
    fixed->slot = known->second = new_row(type);
    program.specials.push_back(*fixed);
  }
  if (is_clock) {
    // There is no time here. It ticks at each reading, so that a wait on it ends.
    emit_scalar([slot = known->second, step = name.ends_with("_hi") ? 0U : 1000U](Warp& warp, Mask lanes) {
      for_lanes(lanes, [&](u32 lane) { warp.registers.put(slot, lane, warp.registers.get(slot, lane) + step); });
    });
  }
  return known->second;
}

}  // namespace warpvet::sim
