// Counting, finding, extracting and permuting bits.
#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {
namespace {

constexpr u64 kNotFound = 0xFFFFFFFF;

u64 extract(Sources x, Type type) {
  const u32 first = x[1] & 0xFF;
  const u32 length = x[2] & 0xFF;
  if (length == 0 || (first >= type.width && !type.is_signed())) return 0;
  const u32 from = std::min(first, type.width - 1);
  return extended(x[0] >> from, std::min(length, type.width - from), type.is_signed());
}

u64 insert(Sources x, Type type) {
  const u32 first = x[2] & 0xFF;
  if (first >= type.width) return x[1];
  const u64 field = low_bits(~u64{0}, x[3] & 0xFF) << first;
  return (x[0] << first & field) | (x[1] & ~field);
}

u64 nth_set_bit(Sources x) {
  const auto offset = static_cast<s32>(x[2]);
  if (offset == 0) return x[1] < 32 && (x[0] >> x[1] & 1) != 0 ? x[1] : kNotFound;
  s64 left = std::abs(s64{offset});
  for (u64 bit = x[1]; bit < 32; bit += offset > 0 ? 1 : ~u64{0}) {
    if ((x[0] >> bit & 1) != 0 && --left == 0) return bit;
  }
  return kNotFound;
}

void permute(Decoder& decoder) {
  // The selectors that each mode stands for.
  static constexpr std::array<std::array<u32, 4>, 6> kModes = {{{0x3210, 0x4321, 0x5432, 0x6543},
                                                                {0x5670, 0x6701, 0x7012, 0x0123},
                                                                {0x0000, 0x1111, 0x2222, 0x3333},
                                                                {0x3210, 0x3211, 0x3222, 0x3333},
                                                                {0x0000, 0x1110, 0x2210, 0x3210},
                                                                {0x1010, 0x3232, 0x1010, 0x3232}}};
  const auto select = [](u32 a, u32 b, u32 selectors) {
    u32 result = 0;
#pragma GCC unroll 4
    for (u32 place = 0; place < 4; ++place) {
      const u32 selector = selectors >> place * 4;
      const u32 byte = ((selector & 4) != 0 ? b : a) >> (selector & 3) * 8 & 0xFF;
      result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << place * 8;
    }
    return result;
  };
  const int mode = decoder.choose({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  if (mode < 0) return lanewise<u32, u32, u32, u32>(decoder, select);
  slowly(decoder, kB32, {kB32, kB32, kB32},
         [=](Sources x) { return select(static_cast<u32>(x[0]), static_cast<u32>(x[1]), kModes[mode][x[2] % 4]); });
}

/// Triton takes thread numbers apart with this form.
bool extract_fixed(Decoder& decoder, Type type) {
  const auto is_literal = [&](std::size_t index) { return decoder.operand(index).kind == ptx::Operand::Kind::integer; };
  if (type.width != 32 || !is_literal(2) || !is_literal(3)) return false;
  const u64 first = decoder.literal(2);
  const u64 length = decoder.literal(3);
  if (length == 0 || first >= 32 || length > 32 - first) return false;
  const auto shifting = [&]<class T>(T) {
    lanewise<T, u32, u32, u32>(
        decoder, [up = static_cast<u32>(32 - first - length), down = static_cast<u32>(32 - length)](u32 a, u32, u32) {
          return static_cast<T>(a << up) >> down;
        });
  };
  type.is_signed() ? shifting(s32{}) : shifting(u32{});
  return true;
}

}  // namespace

void bit_field(Decoder& decoder) {
  const std::string& opcode = decoder.opcode();
  const Type type = decoder.type();
  if (type.is_real() || type.width < 32) decoder.unsupported();
  if (opcode == "prmt") return permute(decoder);
  if (opcode == "fns") return slowly(decoder, kB32, {kB32, kB32, kB32}, nth_set_bit);
  if (opcode == "popc") return slowly(decoder, kB32, {type}, [](Sources x) { return std::popcount(x[0]); });
  if (opcode == "clz")
    return slowly(decoder, kB32, {type}, [type](Sources x) { return type.width - std::bit_width(x[0]); });
  if (opcode == "bfi")
    return slowly(decoder, type, {type, type, kB32, kB32}, [type](Sources x) { return insert(x, type); });
  if (opcode == "bfe") {
    if (!extract_fixed(decoder, type))
      slowly(decoder, type, {type, kB32, kB32}, [type](Sources x) { return extract(x, type); });
  } else if (opcode == "brev") {
    slowly(decoder, type, {type}, [type](Sources x) {
      u64 result = 0;
      for (u32 bit = 0; bit < type.width; ++bit) result = result << 1 | (x[0] >> bit & 1);
      return result;
    });
  } else if (opcode == "bfind") {
    slowly(decoder, kB32, {type}, [type, as_shift = decoder.take("shiftamt")](Sources x) {
      const u64 width = std::bit_width(type.is_signed() && static_cast<s64>(x[0]) < 0 ? ~x[0] : x[0]);
      return width == 0 ? kNotFound : as_shift ? type.width - width : width - 1;
    });
  } else {
    const auto limit = [clamps = decoder.must_choose({"clamp", "wrap"}) == 0](u64 count) {
      return static_cast<u32>(clamps ? std::min<u64>(count, 32) : count % 32);
    };
    if (opcode == "bmsk")
      return slowly(decoder, type, {kB32, kB32},
                    [=](Sources x) { return low_bits(~u64{0}, limit(x[1])) << limit(x[0]); });
    slowly(decoder, type, {type, kB32},
           [=](Sources x) { return limit(x[1]) == 0 ? 0 : extended(x[0], limit(x[1]), type.is_signed()); });
  }
}

}  // namespace warpvet::sim::isa
