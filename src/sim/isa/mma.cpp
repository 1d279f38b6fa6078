// mma.sync, in its 16 x 8 shapes.
#include "sim/isa/operands.hpp"

namespace warpvet::sim::isa {

void mma(Decoder& decoder) {
  constexpr u32 kColumns = 8;
  decoder.ignore({"sync", "aligned"});
  decoder.must_choose({"row"});
  decoder.must_choose({"col"});
  const std::vector<u32> shape = decoder.numbers("mnk");
  const Type result = decoder.type();
  const Format format = take_factor_format(decoder);
  const u32 words = format == kTF32 ? shape[2] : shape[2] / 2;
  if (take_factor_format(decoder) != format || decoder.type().format != result.format ||
      (result.format != kF32 && result.format != kF16) || shape[0] != kWarpRows || shape[1] != kColumns ||
      (words != 4 && words != 8) || decoder.count() != 4) {
    decoder.unsupported();
  }
  const Type sum = result.format == kF32 ? result : kB32;
  const std::size_t sums_held = result.format == kF32 ? 4 : 2;
  decoder.require_whole_warp();
  decoder.emit_scalar([=, d = decoder.outs(0, sum, sums_held), a = decoder.ins(1, kB32, words / 2),
                       b = decoder.ins(2, kB32, words / 4), c = decoder.ins(3, sum, sums_held)](Warp& warp, Mask) {
    const Factors left = gather(warp.registers, a, Side::a, format, false);
    const Factors right = gather(warp.registers, b, Side::b, format, false);
    warp.block.toil += toil_of(kWarpRows, right);
    Sums sums;
    gather_sums(sums, warp.registers, c, result.format);
    accumulate(left, 0, right, sums, result.format);
    scatter_sums(sums, warp.registers, d, result.format);
  });
}

}  // namespace warpvet::sim::isa
