// Integer arithmetic.
#include <limits>

#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {
namespace {

using s128 = __int128;
using u128 = unsigned __int128;

enum Part : std::int8_t { low, high, wide };

s128 exact(u64 value, Type type) { return type.is_signed() ? static_cast<s64>(value) : static_cast<s128>(value); }

u64 high_half(u64 a, u64 b, Type type) {
  return static_cast<u64>(static_cast<u128>(exact(a, type)) * static_cast<u128>(exact(b, type)) >> type.width);
}

u64 saturated(s64 value) { return static_cast<u64>(std::clamp<s64>(value, INT32_MIN, INT32_MAX)); }

/// add.cc, addc and their kin.
void with_carry(Decoder& decoder, Type type) {
  const bool takes = decoder.opcode().ends_with('c');
  const bool gives = decoder.take("cc");
  const bool subtracts = decoder.opcode().starts_with("sub");
  const int part = decoder.opcode().starts_with("mad") ? decoder.must_choose({"lo", "hi"}) : -1;
  if (type.width < 32) decoder.unsupported();
  decoder.emit_scalar([=, to = decoder.out(0, type), a = decoder.in(1, type), b = decoder.in(2, type),
                       c = decoder.in(part < 0 ? 2 : 3, type), carry = decoder.carry()](Warp& warp, Mask lanes) {
    Registers& registers = warp.registers;
    for_lanes(lanes, [&](u32 lane) {
      const auto value = [&](Slot slot) { return extended(registers.get(slot, lane), type.width, type.is_signed()); };
      const u64 first = part < 0 ? value(a) : part == low ? value(a) * value(b) : high_half(value(a), value(b), type);
      // The hardware subtracts by adding the complement, so its flag is set when there is no borrow.
      const u64 carried = takes ? registers.predicate(carry) >> lane & 1 : subtracts ? 1 : 0;
      const u128 total =
          u128{low_bits(first, type.width)} + low_bits(subtracts ? ~value(c) : value(c), type.width) + carried;
      registers.put(to, lane, static_cast<u64>(total));
      if (gives) registers.set_predicate(carry, kLaneBit[lane], total >> type.width != 0 ? kAllLanes : 0);
    });
  });
}

void multiply(Decoder& decoder, Type type) {
  const bool adds = decoder.opcode() == "mad";
  const int part = decoder.must_choose({"lo", "hi", "wide"});
  if (part == low) {
    with_word(type, [&]<class T>(T) {
      adds ? lanewise<T, T, T, T>(decoder, [](T a, T b, T c) { return a * b + c; })
           : lanewise<T, T, T>(decoder, std::multiplies());
    });
  } else if (part == wide && type.width == 32) {
    const auto widening = [&]<class T, class Wide>(T, Wide) {
      adds ? lanewise<u64, T, T, u64>(decoder, [](T a, T b, u64 c) { return static_cast<u64>(Wide{a} * b) + c; })
           : lanewise<u64, T, T>(decoder, [](T a, T b) { return Wide{a} * b; });
    };
    type.is_signed() ? widening(s32{}, s64{}) : widening(u32{}, u64{});
  } else if (part == high && type.width == 32 && !adds) {
    type.is_signed() ? lanewise<s32, s32, s32>(decoder, [](s32 a, s32 b) { return s64{a} * b >> 32; })
                     : lanewise<u32, u32, u32>(decoder, [](u32 a, u32 b) { return u64{a} * b >> 32; });
  } else {
    if (part == wide && type.width == 64) decoder.unsupported();
    const Type result{type.kind, part == wide ? type.width * 2 : type.width};
    std::vector sources{type, type, result};
    sources.resize(adds ? 3 : 2);
    slowly(decoder, result, sources, [=, saturates = decoder.take("sat")](Sources x) {
      const u64 total = (part == wide ? x[0] * x[1] : high_half(x[0], x[1], type)) + x[2];
      return saturates ? saturated(static_cast<s64>(total)) : total;
    });
  }
}

void multiply_24(Decoder& decoder, Type type) {
  const int shift = decoder.must_choose({"lo", "hi"}) == high ? 16 : 0;
  slowly(decoder, type, std::vector(decoder.opcode() == "mad24" ? 3 : 2, type),
         [=, saturates = decoder.take("sat")](Sources x) {
           const auto product =
               static_cast<s64>(extended(x[0], 24, type.is_signed()) * extended(x[1], 24, type.is_signed()));
           const u64 total = static_cast<u64>(product >> shift) + x[2];
           return saturates ? saturated(static_cast<s64>(total)) : total;
         });
}

/// The ISA leaves division by zero open. The hardware gives all ones.
void divide(Decoder& decoder, Type type) {
  const bool wants_rest = decoder.opcode() == "rem";
  if (type.width == 32 && type.is_signed()) {
    // A double holds the quotient closely enough to truncate, and its division vectorises.
    return lanewise<u32, s32, s32>(decoder, [wants_rest](s32 a, s32 b) {
      const s32 divisor = b == 0 || b == -1 ? 1 : b;
      const auto whole = static_cast<u32>(static_cast<s32>(static_cast<double>(a) / divisor));
      const u32 quotient = b == -1 ? 0 - whole : whole;
      return (wants_rest ? static_cast<u32>(a) - quotient * static_cast<u32>(b) : quotient) | (b == 0 ? ~0U : 0);
    });
  }
  with_integer(decoder, type, [&]<class T>(T) {
    lanewise<T, T, T>(decoder, [wants_rest](T a, T b) {
      if (b == 0) return static_cast<T>(-1);
      if (std::is_signed_v<T> && b == static_cast<T>(-1))
        return static_cast<T>(wants_rest ? 0 : 0 - static_cast<u64>(a));
      return static_cast<T>(wants_rest ? a % b : a / b);
    });
  });
}

void dot_product(Decoder& decoder, Type left) {
  const Type right = decoder.type();
  const u32 terms = decoder.opcode() == "dp4a" ? 4 : 2;
  const u32 first = terms == 2 && decoder.must_choose({"lo", "hi"}) == high ? 2 : 0;
  slowly(decoder, kB32, {kB32, kB32, kB32}, [=](Sources x) {
    const u32 width = 32 / terms;
    for (u32 term = 0; term < terms; ++term) {
      x[2] += extended(x[0] >> term * width, width, left.is_signed()) *
              extended(x[1] >> (first + term) * 8, 8, right.is_signed());
    }
    return x[2];
  });
}

/// The one video instruction that nvcc still emits.
void byte_differences(Decoder& decoder) {
  const Type left = decoder.type();
  const Type right = decoder.type();
  slowly(decoder, kB32, {kB32, kB32, kB32}, [=, adds = decoder.take("add")](Sources x) {
    u64 result = adds ? x[2] : 0;
    for (u32 shift = 0; shift < 32; shift += 8) {
      const u64 difference =
          extended(x[0] >> shift, 8, left.is_signed()) - extended(x[1] >> shift, 8, right.is_signed());
      const auto size = static_cast<u64>(std::abs(static_cast<s64>(difference)));
      result += adds ? size : low_bits(size, 8) << shift;
    }
    return result;
  });
}

void extreme(Decoder& decoder, Type type) {
  const bool is_max = decoder.opcode() == "max";
  if (const bool is_relu = decoder.take("relu"); is_relu || type.count != 1) {
    return each_value(decoder, type, 2, [=](Sources x) {
      const auto chosen = static_cast<s64>((static_cast<s64>(x[0]) > static_cast<s64>(x[1])) == is_max ? x[0] : x[1]);
      return static_cast<u64>(is_relu ? std::max<s64>(chosen, 0) : chosen);
    });
  }
  with_integer(decoder, type, [&]<class T>(T) {
    is_max ? lanewise<T, T, T>(decoder, [](T a, T b) { return std::max(a, b); })
           : lanewise<T, T, T>(decoder, [](T a, T b) { return std::min(a, b); });
  });
}

}  // namespace

void integer(Decoder& decoder) {
  const std::string& opcode = decoder.opcode();
  const Type type = decoder.type();
  if (type.is_real() || type.width < 16) decoder.unsupported();
  if (opcode == "min" || opcode == "max") return extreme(decoder, type);
  if (opcode == "add" && type.count != 1) return each_value(decoder, type, 2, [](Sources x) { return x[0] + x[1]; });
  if (type.count != 1) decoder.unsupported();
  if (decoder.has("cc") || opcode == "addc" || opcode == "subc" || opcode == "madc") return with_carry(decoder, type);
  if (opcode == "mul" || opcode == "mad") return multiply(decoder, type);
  if (opcode == "mul24" || opcode == "mad24") return multiply_24(decoder, type);
  if (opcode == "div" || opcode == "rem") return divide(decoder, type);
  if (opcode == "dp4a" || opcode == "dp2a") return dot_product(decoder, type);
  if (opcode == "vabsdiff4") return byte_differences(decoder);
  if (opcode == "abs")
    return slowly(decoder, type, {type}, [](Sources x) { return static_cast<s64>(x[0]) < 0 ? 0 - x[0] : x[0]; });
  if (opcode == "sad") {
    return slowly(decoder, type, {type, type, type}, [type](Sources x) {
      return x[2] + (exact(x[0], type) < exact(x[1], type) ? x[1] - x[0] : x[0] - x[1]);
    });
  }
  if (opcode == "neg") return with_word(type, [&]<class T>(T) { lanewise<T, T>(decoder, std::negate()); });
  if (opcode != "add" && opcode != "sub") decoder.unsupported();
  const bool adds = opcode == "add";
  if (decoder.take("sat")) {
    return slowly(decoder, type, {type, type},
                  [adds](Sources x) { return saturated(static_cast<s64>(adds ? x[0] + x[1] : x[0] - x[1])); });
  }
  with_word(type, [&]<class T>(T) {
    adds ? lanewise<T, T, T>(decoder, std::plus()) : lanewise<T, T, T>(decoder, std::minus());
  });
}

}  // namespace warpvet::sim::isa
