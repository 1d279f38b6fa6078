// min and max of real values. Unless asked not to, they drop a NaN, which is how most kernels lose one.
#include "sim/isa/lanewise.hpp"

namespace warpvet::sim::isa {
namespace {

struct Options {
  bool is_max;
  bool flushes;
  bool keeps_nan;
  bool by_magnitude;
  bool xors_sign;
};

/// On bit patterns, where minus zero is below plus zero.
template <class Bits>
Bits choose(Bits a, Bits b, Format format, Options options) {
  using Signed = std::make_signed_t<Bits>;
  const auto sign = static_cast<Bits>(format.sign());
  const auto infinity = static_cast<Bits>(format.infinity());
  const auto prepared = [&](Bits x) {
    const Bits kept = options.flushes && (x & infinity) == 0 ? x & sign : x;
    return options.by_magnitude ? kept & ~sign : kept;
  };
  const auto rank = [&](Bits x) { return static_cast<Signed>((x & sign) != 0 ? ~(x & ~sign) : x); };
  const bool a_is_nan = (a & ~sign) > infinity;
  const bool b_is_nan = (b & ~sign) > infinity;
  const bool takes_a = b_is_nan | (!a_is_nan & ((rank(prepared(a)) > rank(prepared(b))) == options.is_max));
  const Bits chosen = prepared(takes_a ? a : b) | (options.xors_sign ? (a ^ b) & sign : 0);
  const bool gives_nan = (a_is_nan & b_is_nan) | (options.keeps_nan & (a_is_nan | b_is_nan));
  const Bits nan = format == kF64 ? b | static_cast<Bits>(format.least_normal() / 2) : static_cast<Bits>(format.nan());
  return gives_nan ? nan : chosen;
}

}  // namespace

void real_extreme(Decoder& decoder) {
  const Type type = decoder.type();
  const Options options{decoder.opcode() == "max", decoder.take("ftz"), decoder.take("NaN"), decoder.take("abs"),
                        decoder.take("xorsign")};
  if (type.format.bits() < 16 || type.format == kTF32 || (type.format == kF32 && type.count != 1) ||
      decoder.count() > 4)
    decoder.unsupported();
  const Slot to = decoder.out(0, type);
  const std::array from{decoder.in(1, type), decoder.in(2, type), decoder.in(decoder.count() - 1, type)};
  const bool has_third = decoder.count() == 4;
  const u32 width = type.width / type.count;
  decoder.emit([=](Warp& warp, Mask lanes) {
    Registers& registers = warp.registers;
    const auto value = [&](std::size_t source, u32 lane, u32 part) {
      return low_bits(registers.get(from[source], lane) >> part * width, width);
    };
    Options now = options;
    if (warp.block.launch.trace_nan && !now.keeps_nan) {
      now.keeps_nan = keeps_nan(warp, lanes & lanes_where([&](u32 lane) {
                                        bool meets_nan = false;
                                        for (u32 at = 0; at < 3 * type.count; ++at)
                                          meets_nan = meets_nan || type.format.is_nan(value(at % 3, lane, at / 3));
                                        return meets_nan;
                                      }));
    }
    if (type.format == kF32 && !has_third && !now.flushes && !now.by_magnitude && !now.xors_sign) {
      const auto a = registers.row<u32>(from[0]);
      const auto b = registers.row<u32>(from[1]);
      const auto run = [&](Options plain) {
        registers.set<u32>(to, lanes, [&](u32 lane) { return choose(a[lane], b[lane], kF32, plain); });
      };
      if (now.keeps_nan) return now.is_max ? run({.is_max = true, .keeps_nan = true}) : run({.keeps_nan = true});
      return now.is_max ? run({.is_max = true}) : run({});
    }
    for_lanes(lanes, [&](u32 lane) {
      u64 result = 0;
      for (u32 part = 0; part < type.count; ++part) {
        const u64 chosen = choose(value(0, lane, part), value(1, lane, part), type.format, now);
        result |= (has_third ? choose(chosen, value(2, lane, part), type.format, now) : chosen) << part * width;
      }
      registers.put(to, lane, result);
    });
  });
}

}  // namespace warpvet::sim::isa
