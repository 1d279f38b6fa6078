#include "sim/layouts.hpp"

namespace warpvet::sim {
namespace {

SharedMatrix with_swizzle(u64 descriptor, u32 width) {
  const auto field = [&](int first) { return static_cast<u32>(descriptor >> first & 0x3FFF) * 16; };
  return {.start = field(0),
          .leading = field(16),
          .stride = field(32),
          .swizzle_width = width,
          .first_line = static_cast<u32>(descriptor >> 49 & 7)};
}

}  // namespace

u32 swizzled(u32 address, u32 width, u32 first_line) {
  return address ^ ((address / 128 - first_line) * 16 & (width - 16));
}

SharedMatrix SharedMatrix::from_hopper(u64 descriptor) {
  constexpr std::array<u32, 4> kWidths = {16, 128, 64, 32};
  return with_swizzle(descriptor, kWidths[descriptor >> 62]);
}

std::optional<SharedMatrix> SharedMatrix::from_blackwell(u64 descriptor) {
  constexpr std::array<u32, 8> kWidths = {16, 128, 128, 0, 64, 0, 32, 0};
  const u64 mode = descriptor >> 61;
  const bool has_offset_or_absolute = (descriptor >> 49 & 15) != 0;
  if (kWidths[mode] == 0 || (descriptor >> 46 & 7) != 1 || has_offset_or_absolute) return std::nullopt;
  SharedMatrix matrix = with_swizzle(descriptor, kWidths[mode]);
  matrix.has_wide_pieces = mode == 1;
  return matrix;
}

u32 SharedMatrix::k_major(u32 row, u32 piece) const {
  const u32 along_k = piece * (swizzle_width == 16 ? leading : 16);
  return swizzled(start + row / 8 * stride + row % 8 * swizzle_width + along_k, swizzle_width, first_line);
}

u32 SharedMatrix::mn_major(u32 piece, u32 term) const {
  if (swizzle_width == 16) return start + piece * stride + term / 8 * leading + term % 8 * 16;
  const u32 across = piece * 16 / swizzle_width * leading + piece * 16 % swizzle_width;
  if (!has_wide_pieces)
    return swizzled(start + across + term / 8 * stride + term % 8 * swizzle_width, swizzle_width, first_line);
  const u32 address = start + across + term / 4 * stride + term % 4 * swizzle_width;
  return address ^ (address >> 2 & 0x60);
}

Cell a_fragment(u32 lane, u32 word) { return {lane / 4 + word % 2 * 8, lane % 4 + word / 2 * 4}; }

Cell b_fragment(u32 lane, u32 word) { return {lane / 4, lane % 4 + word * 4}; }

Cell accumulator_fragment(u32 lane, u32 element) {
  return {lane / 4 + element / 2 % 2 * 8, element / 4 * 8 + lane % 4 * 2 + element % 2};
}

Cell tensor_fragment(TensorShape shape, u32 lane, u32 word) {
  switch (shape) {
    case TensorShape::s32x32b:
      return {lane, word};
    case TensorShape::s16x64b:
      return {lane / 4 + lane % 2 * 8, word * 2 + lane / 2 % 2};
    case TensorShape::s16x128b:
      return a_fragment(lane, word);
    case TensorShape::s16x256b:
      return accumulator_fragment(lane, word);
    case TensorShape::s16x32bx2:
      break;
  }
  return {lane % 16, word};
}

u32 tensor_lane(u32 row, u32 rows) { return rows == 64 ? row / 16 * 32 + row % 16 : row; }

}  // namespace warpvet::sim
