// Logic and shifts.
#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {
namespace {

template <class Function>
void bitwise(Decoder& decoder, Type type, Function function) {
  if (!type.is_predicate()) return with_word(type, [&]<class T>(T) { lanewise<T, T, T>(decoder, function); });
  decoder.emit_scalar(
      [function, to = decoder.out(0, type), a = decoder.in(1, type), b = decoder.in(2, type)](Warp& warp, Mask lanes) {
        warp.registers.set_predicate(to, lanes, function(warp.registers.predicate(a), warp.registers.predicate(b)));
      });
}

void invert(Decoder& decoder, Type type) {
  if (!type.is_predicate()) return with_word(type, [&]<class T>(T) { lanewise<T, T>(decoder, std::bit_not()); });
  decoder.emit_scalar([to = decoder.out(0, type), from = decoder.in(1, type)](Warp& warp, Mask lanes) {
    warp.registers.set_predicate(to, lanes, ~warp.registers.predicate(from));
  });
}

void by_table(Decoder& decoder) {
  if (decoder.operand(0).kind == ptx::Operand::Kind::pair) decoder.unsupported();
  lanewise<u32, u32, u32, u32, u32>(decoder, [](u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
#pragma GCC unroll 8
    for (u32 entry = 0; entry < 8; ++entry) {
      result |= ((entry & 4) != 0 ? a : ~a) & ((entry & 2) != 0 ? b : ~b) & ((entry & 1) != 0 ? c : ~c) &
                (0 - (table >> entry & 1));
    }
    return result;
  });
}

void funnel_shift(Decoder& decoder) {
  const bool is_left = decoder.must_choose({"l", "r"}) == 0;
  const bool clamps = decoder.must_choose({"clamp", "wrap"}) == 0;
  lanewise<u32, u32, u32, u32>(decoder, [=](u32 low, u32 high, u32 count) {
    const u32 shift = clamps ? std::min(count, 32U) : count % 32;
    return (u64{high} << 32 | low) >> (is_left ? 32 - shift : shift);
  });
}

}  // namespace

void logic(Decoder& decoder) {
  const std::string& opcode = decoder.opcode();
  const Type type = decoder.type();
  if (opcode == "and") return bitwise(decoder, type, std::bit_and());
  if (opcode == "or") return bitwise(decoder, type, std::bit_or());
  if (opcode == "xor") return bitwise(decoder, type, std::bit_xor());
  if (opcode == "not") return invert(decoder, type);
  if (opcode == "cnot") return slowly(decoder, type, {type}, [](Sources x) { return x[0] == 0 ? 1 : 0; });
  if (opcode == "lop3") return by_table(decoder);
  if (opcode == "shf") return funnel_shift(decoder);
  if (opcode == "shl") {
    return with_word(type, [&]<class T>(T) {
      lanewise<T, T, u32>(
          decoder, [](T a, u32 count) { return (a << T{count} % (sizeof(T) * 8)) & (0 - T{count < sizeof(T) * 8}); });
    });
  }
  with_integer(decoder, type, [&]<class T>(T) {
    lanewise<T, T, u32>(decoder, [](T a, u32 count) {
      constexpr u32 kLast = sizeof(T) * 8 - 1;
      const auto shifted = static_cast<T>(a >> static_cast<Word<T>>(std::min(count, kLast)));
      return std::is_signed_v<T> || count <= kLast ? shifted : T{0};
    });
  });
}

}  // namespace warpvet::sim::isa
