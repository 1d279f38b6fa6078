// mma.sync, in its 16 x 8 shapes, and in 8 x 8 for integers and f64.
#include "sim/isa/operands.hpp"

namespace warpvet::sim::isa {
namespace {

constexpr u32 kColumns = 8;

/// The first or the second pair of fp8 values in each word, as f16.
Factors widened(const Factors& narrow, u32 pair) {
  const auto table = [](Format format) {
    std::array<u16, 256> halves;
    for (u32 bits = 0; bits < halves.size(); ++bits) halves[bits] = static_cast<u16>(kF16.encode(format.decode(bits)));
    return halves;
  };
  static const std::array kHalves = {table(kE4M3), table(kE5M2)};
  const auto& halves = kHalves[narrow.type == FactorType::e4m3 ? 0 : 1];
  Factors wide(FactorType::f16, narrow.rows);
  for (u32 row = 0; row < narrow.rows; ++row) {
    for (u32 index = 0; index < Factors::kWords; ++index) {
      const u32 two = narrow.word(row, index) >> 16 * pair;
      wide.word(row, index) = halves[two & 0xFF] | u32{halves[two >> 8 & 0xFF]} << 16;
    }
  }
  wide.decode();
  return wide;
}

/// For Hopper and Blackwell, ptxas makes an fp8 product from two in f16, and adds C to it afterwards.
void accumulate_fp8(const Factors& left, const Factors& right, Sums& sums, Format format) {
  Sums product;
  product.clear(kColumns);
  for (const u32 pair : {0, 1}) accumulate(widened(left, pair), 0, widened(right, pair), product, {format});
  for (u32 row = 0; row < kWarpRows; ++row) {
    for (u32 column = 0; column < kColumns; ++column)
      sums.at(row, column) = canonical(sums.at(row, column) + product.at(row, column));
  }
}

/// Each sum is a chain of fused multiply-adds along K.
void multiply_doubles(Decoder& decoder, u32 rows, u32 terms) {
  constexpr u32 kMostTerms = 16;
  for (int operand = 0; operand < 4; ++operand) decoder.must_choose({"f64"});
  decoder.ignore({"rn"});
  if (terms != 4 && (rows != kWarpRows || (terms != 8 && terms != kMostTerms))) decoder.unsupported();
  const Type type{Type::Kind::real, 64, 1, kF64};
  decoder.require_whole_warp();
  decoder.emit([=, d = decoder.outs(0, type, rows / 4), a = decoder.ins(1, type, rows * terms / kLanes),
                b = decoder.ins(2, type, terms / 4), c = decoder.ins(3, type, rows / 4)](Warp& warp, Mask) {
    Registers& registers = warp.registers;
    const auto collect = [&](const std::vector<Slot>& slots, Cell (*fragment)(u32, u32)) {
      std::array<std::array<double, kMostTerms>, kWarpRows> matrix{};
      for (u32 at = 0; at < slots.size() * kLanes; ++at) {
        const Cell cell = fragment(at % kLanes, at / kLanes);
        matrix[cell.row][cell.column] = registers.row<double>(slots[at / kLanes])[at % kLanes];
      }
      return matrix;
    };
    const auto left = collect(a, a_fragment), right = collect(b, b_fragment), starts = collect(c, accumulator_fragment);
    for (u32 index = 0; index < d.size(); ++index) {
      registers.set<double>(d[index], kAllLanes, [&](u32 lane) {
        const auto [row, column] = accumulator_fragment(lane, index);
        double sum = starts[row][column];
        for (u32 term = 0; term < terms; ++term) sum = std::fma(left[row][term], right[column][term], sum);
        return sum;
      });
    }
    warp.block.toil += u64{rows} * terms;
  });
}

}  // namespace

void mma(Decoder& decoder) {
  decoder.ignore({"sync", "aligned"});
  decoder.must_choose({"row"});
  decoder.must_choose({"col"});
  if (decoder.has("sp") || decoder.has("sp::ordered_metadata")) decoder.unsupported("sparse MMA");
  const std::vector<u32> shape = decoder.numbers("mnk");
  const Type result = decoder.peek_type();
  if (result.format == kF64 && (shape[0] == kWarpRows || shape[0] == kWarpRows / 2) && shape[1] == kColumns)
    return multiply_doubles(decoder, shape[0], shape[2]);
  const Accumulator accumulator{take_sum_format(decoder), decoder.take("satfinite")};
  const FactorType a_type = take_factor_type(decoder);
  const FactorType b_type = take_factor_type(decoder);
  const u64 words = u64{shape[2]} * traits_of(a_type).width / 32;
  const bool is_half_height = shape[0] == kWarpRows / 2 && is_integer(a_type) && words == 4;
  if (!can_multiply(a_type, b_type) || take_sum_format(decoder) != accumulator.format ||
      result.is_real() == is_integer(a_type) || (shape[0] != kWarpRows && !is_half_height) || shape[1] != kColumns ||
      (words != 4 && words != 8) || decoder.count() != 4) {
    decoder.unsupported();
  }
  const Type sum = result.width == 32 ? result : kB32;
  const std::size_t sums_held = accumulator.format == kF32 && !is_half_height ? 4 : 2;
  decoder.require_whole_warp();
  decoder.emit_scalar([=, d = decoder.outs(0, sum, sums_held), a = decoder.ins(1, kB32, is_half_height ? 1 : words / 2),
                       b = decoder.ins(2, kB32, words / 4), c = decoder.ins(3, sum, sums_held)](Warp& warp, Mask) {
    const Factors left = gather(warp.registers, a, Side::a, a_type, false);
    const Factors right = gather(warp.registers, b, Side::b, b_type, false);
    warp.block.toil += toil_of(kWarpRows, right);
    Sums sums;
    if (is_half_height) sums.clear(kColumns);
    gather_sums(sums, warp.registers, c, accumulator.format);
    is_fp8(a_type) ? accumulate_fp8(left, right, sums, accumulator.format)
                   : accumulate(left, 0, right, sums, accumulator);
    scatter_sums(sums, warp.registers, d, accumulator.format);
  });
}

}  // namespace warpvet::sim::isa
