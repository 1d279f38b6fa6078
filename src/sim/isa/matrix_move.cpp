// ldmatrix, stmatrix and movmatrix, on 8 x 8 matrices of 16-bit values. Lane 8i + r gives the address of row r of
// matrix i, and each lane holds two neighbours in a row.
#include "sim/isa/access.hpp"

namespace warpvet::sim::isa {
namespace {

Lanes<u32> transposed(const Lanes<u32>& words) {
  const auto values = std::bit_cast<std::array<u16, 64>>(words);
  std::array<u16, 64> result;
  for (u32 at = 0; at < 64; ++at) result[at] = values[at % 8 * 8 + at / 8];
  return std::bit_cast<Lanes<u32>>(result);
}

Lanes<u32> words_of(const Registers& registers, Slot slot) {
  return read_as<Lanes<u32>>(reinterpret_cast<const std::byte*>(registers.row<u32>(slot).words));
}

}  // namespace

void matrix_move(Decoder& decoder) {
  decoder.ignore({"sync", "aligned"});
  decoder.must_choose({"m8n8"});
  decoder.must_choose({"b16"});
  const bool transposes = decoder.take("trans");
  decoder.require_whole_warp();
  if (decoder.opcode() == "movmatrix") {
    return decoder.emit_scalar([to = decoder.out(0), from = decoder.in(1)](Warp& warp, Mask lanes) {
      warp.registers.set<u32>(to, lanes,
                              [words = transposed(words_of(warp.registers, from))](u32 lane) { return words[lane]; });
    });
  }
  const u32 count = 1U << decoder.must_choose({"x1", "x2", "x4"});
  const Access access{decoder.space(), kPiece};
  const Mask rows = kAllLanes >> (kLanes - 8 * count);
  if (decoder.opcode() == "ldmatrix") {
    return decoder.emit([=, to = decoder.outs(0, kB32, count), address = decoder.address(1)](Warp& warp, Mask lanes) {
      std::array<Lanes<u32>, 4> matrices;
      read(warp, access, rows, addresses_of(warp.registers, address), reinterpret_cast<std::byte*>(matrices.data()));
      for (u32 at = 0; at < count; ++at) {
        if (transposes) matrices[at] = transposed(matrices[at]);
        warp.registers.set<u32>(to[at], lanes, [&](u32 lane) { return matrices[at][lane]; });
      }
    });
  }
  decoder.emit([=, from = decoder.ins(1, kB32, count), address = decoder.address(0)](Warp& warp, Mask) {
    std::array<Lanes<u32>, 4> matrices;
    for (u32 at = 0; at < count; ++at)
      matrices[at] = transposes ? transposed(words_of(warp.registers, from[at])) : words_of(warp.registers, from[at]);
    write(warp, access, rows, addresses_of(warp.registers, address),
          reinterpret_cast<const std::byte*>(matrices.data()));
  });
}

}  // namespace warpvet::sim::isa
