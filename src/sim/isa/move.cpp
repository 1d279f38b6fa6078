// Moves between registers, and addresses between spaces.
#include "sim/isa/lanewise.hpp"
#include "sim/isa/short_address.hpp"

namespace warpvet::sim::isa {
namespace {

template <class T>
void pack(Decoder& decoder, Type type, u32 count) {
  const u32 width = type.width / count;
  decoder.emit([=, to = decoder.out(0, type), from = decoder.ins(1, {.width = width}, count)](Warp& warp, Mask lanes) {
    Lanes<T> whole{};
    for (u32 part = 0; part < count; ++part) {
      const auto row = warp.registers.row<u32>(from[part]);
      const auto kept = static_cast<u32>(low_bits(~u64{0}, width));
      for (u32 lane = 0; lane < kLanes; ++lane) whole[lane] |= T{row[lane] & kept} << part * width;
    }
    warp.registers.set<T>(to, lanes, [&](u32 lane) { return whole[lane]; });
  });
}

template <class T>
void unpack(Decoder& decoder, Type type, u32 count) {
  const u32 width = type.width / count;
  decoder.emit([=, to = decoder.outs(0, {.width = width}, count), from = decoder.in(1, type)](Warp& warp, Mask lanes) {
    Lanes<T> whole;
    std::memcpy(whole.data(), warp.registers.row<T>(from).words, sizeof whole);
    for (u32 part = 0; part < count; ++part) {
      warp.registers.set<u32>(to[part], lanes,
                              [&, shift = part * width](u32 lane) { return static_cast<u32>(whole[lane] >> shift); });
    }
  });
}

void copy(Decoder& decoder, Type type) {
  if (type.is_predicate()) {
    return decoder.emit_scalar([to = decoder.out(0, type), from = decoder.in(1, type)](Warp& warp, Mask lanes) {
      warp.registers.set_predicate(to, lanes, warp.registers.predicate(from));
    });
  }
  const auto count = static_cast<u32>(std::max(decoder.parts(0).size(), decoder.parts(1).size()));
  if (count == 3 || count > 4) decoder.malformed("needs a vector of 2 or 4");
  with_word(type, [&]<class T>(T) {
    if (count > 1) return decoder.parts(0).size() > 1 ? unpack<T>(decoder, type, count) : pack<T>(decoder, type, count);
    decoder.emit([to = decoder.out(0, type), from = decoder.in(1, type)](Warp& warp, Mask lanes) {
      warp.registers.set<T>(to, lanes, [row = warp.registers.row<T>(from)](u32 lane) { return row[lane]; });
    });
  });
}

void test_space(Decoder& decoder, Space space) {
  decoder.emit([space, to = decoder.out(0, kPredicate), from = decoder.in(1, kB64)](Warp& warp, Mask lanes) {
    warp.registers.set<bool>(to, lanes, [&, row = warp.registers.row<u64>(from)](u32 lane) {
      const bool is_own = static_cast<u32>(row[lane]) >> kRankShift == warp.block.rank;
      return space_of(row[lane]) == (space == Space::cluster ? Space::shared : space) &&
             (is_own || space != Space::shared);
    });
  });
}

}  // namespace

void move(Decoder& decoder) {
  if (decoder.opcode() == "mov") {
    if (decoder.has("v2") || decoder.has("v4")) decoder.unsupported();
    return copy(decoder, decoder.type());
  }
  if (decoder.has("const") && decoder.opcode() == "isspacep") decoder.unsupported();
  const ShortAddress bank(decoder);
  const Space space = decoder.space();
  if (decoder.opcode() == "isspacep") return test_space(decoder, space);
  const Type type = decoder.type();
  constexpr u64 kRank = u64{0xFF} << kRankShift;
  if (decoder.opcode() == "mapa")
    return slowly(decoder, type, {type, kB32},
                  [](Sources x) { return (x[0] & ~kRank) | (x[1] << kRankShift & kRank); });
  if (decoder.opcode() == "getctarank")
    return slowly(decoder, kB32, {type}, [](Sources x) { return (x[0] & kRank) >> kRankShift; });
  if (type.width != 64) decoder.unsupported();
  if (bank.is_possible() && !decoder.has("to"))
    return slowly(decoder, type, {type}, [bank](Sources x) { return bank.widened(x[0]); });
  lanewise<u64, u64>(decoder, [shift = decoder.take("to") ? 0 - window_of(space) : window_of(space)](u64 address) {
    return address + shift;
  });
}

}  // namespace warpvet::sim::isa
