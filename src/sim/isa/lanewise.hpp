// Ops in which each lane computes one result from its own operands.
#pragma once

#include <utility>

#include "sim/block.hpp"
#include "sim/isa/families.hpp"

namespace warpvet::sim::isa {

template <class T>
constexpr Type type_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return kPredicate;
  } else if constexpr (std::is_floating_point_v<T>) {
    return {Type::Kind::real, sizeof(T) * 8, 1, sizeof(T) == 4 ? kF32 : kF64};
  } else {
    return {std::is_signed_v<T> ? Type::Kind::integer : Type::Kind::natural, sizeof(T) * 8};
  }
}

template <class Result, class... Sources>
struct Lanewise {
  explicit Lanewise(Decoder& decoder) : to(decoder.out(0, type_of<Result>())) {
    if (decoder.count() != sizeof...(Sources) + 1) decoder.malformed("has the wrong number of operands");
    std::size_t index = 0;
    from = {decoder.in(++index, type_of<Sources>())...};
  }

  template <class Function>
  void apply(Registers& registers, Mask lanes, const Function& function) const {
    [&]<std::size_t... kAt>(std::index_sequence<kAt...>) {
      [&](const auto... rows) {
        registers.set<Result>(to, lanes, [&](u32 lane) { return static_cast<Result>(function(rows[lane]...)); });
      }(registers.row<Sources>(from[kAt])...);
    }(std::index_sequence_for<Sources...>());
  }

  Slot to;
  std::array<Slot, sizeof...(Sources)> from;
};

/// The first operand is the result, and the others are the sources. The function sees inactive lanes too.
template <class Result, class... Sources, class Function>
void lanewise(Decoder& decoder, Function function) {
  decoder.emit([operands = Lanewise<Result, Sources...>(decoder), function](Warp& warp, Mask lanes) {
    const Function copy = function;
    operands.apply(warp.registers, lanes, copy);
  });
}

/// For rare instructions. It compiles once for all types, and runs a lane at a time on operands of any width.
using Sources = std::array<u64, 4>;
void slowly(Decoder& decoder, Type result, const std::vector<Type>& sources, std::function<u64(Sources)> function);

/// The same for real types, on each of the values that are packed in a register.
void each_value(Decoder& decoder, Type type, std::size_t sources, std::function<u64(Sources)> function);

/// Calls `use` with a value of the C++ type that stands for an integer type.
template <class Use>
void with_integer(Decoder& decoder, Type type, Use use) {
  if (type.is_real() || type.count != 1 || type.width < 16) decoder.unsupported();
  if (type.is_signed()) {
    type.width == 16 ? use(s16{}) : type.width == 32 ? use(s32{}) : use(s64{});
  } else {
    type.width == 16 ? use(u16{}) : type.width == 32 ? use(u32{}) : use(u64{});
  }
}

/// For instructions to which only the width of a row matters.
template <class Use>
void with_word(Type type, Use use) {
  type.width == 64 ? use(u64{}) : use(u32{});
}

constexpr u64 low_bits(u64 value, u32 width) { return width >= 64 ? value : value & ((u64{1} << width) - 1); }

/// The low `width` bits, with their sign or with zeros above them.
constexpr u64 extended(u64 value, u32 width, bool is_signed) {
  return is_signed ? static_cast<u64>(static_cast<s64>(value << (64 - width)) >> (64 - width)) : low_bits(value, width);
}

/// For the NaN trace: true if an op that is about to drop a NaN in these lanes must keep it.
inline bool keeps_nan(Warp& warp, Mask dropping, bool is_comparison = false) {
  return dropping != 0 && warp.block.nans.drops(warp.block.program, warp.witness(first_lane(dropping)), is_comparison);
}

}  // namespace warpvet::sim::isa
