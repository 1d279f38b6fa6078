#include "sim/layouts.hpp"

#include "sim/simd.hpp"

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
  // With no swizzle, a base offset has no pattern to move. Triton sets one all the same.
  const bool has_offset_or_absolute = (descriptor >> 49 & (mode == 0 ? 8 : 15)) != 0;
  if (kWidths[mode] == 0 || (descriptor >> 46 & 7) != 1 || has_offset_or_absolute) return std::nullopt;
  SharedMatrix matrix = with_swizzle(descriptor, kWidths[mode]);
  matrix.has_wide_pieces = mode == 1;
  return matrix;
}

// These two work on copies, which the stores cannot alias, so that they vectorise.

void SharedMatrix::k_major(u32 first, u32 rows, u32* to) const {
  vectorised([&] {
    const SharedMatrix it = *this;
    const u32 along_k = (it.swizzle_width == 16 ? it.leading : 16);
    std::array<u32, 16> within;
    for (u32 at = 0; at < 16; ++at) within[at] = it.start + at / 2 * it.swizzle_width + at % 2 * along_k;
    u32* own = to;
    for (u32 row = first, end = first + rows; row < end; row += 8, own += 16) {
#pragma GCC unroll 1
      for (u32 at = 0; at < 16; ++at)
        own[at] = swizzled(within[at] + row / 8 * it.stride, it.swizzle_width, it.first_line);
    }
  });
}

void SharedMatrix::mn_major(u32 first, u32 pieces, u32 terms, u32* to) const {
  vectorised([&] {
    const SharedMatrix it = *this;
    const auto fill = [first, pieces, terms, to](auto address_of) {
      for (u32 term = 0; term < terms; ++term) {
        u32* own = to + std::size_t{term} * pieces;
        for (u32 at = 0; at < pieces; ++at) own[at] = address_of(first + at, term);
      }
    };
    const u32 width = it.swizzle_width;
    if (width == 16) {
      return fill(
          [&](u32 piece, u32 term) { return it.start + (piece * it.stride + term / 8 * it.leading) + term % 8 * 16; });
    }
    const auto across = [&, shift = std::countr_zero(width)](u32 piece) {
      return it.start + (piece * 16 >> shift) * it.leading + (piece * 16 & (width - 1));
    };
    if (!it.has_wide_pieces) {
      return fill([&](u32 piece, u32 term) {
        return swizzled(across(piece) + term / 8 * it.stride + term % 8 * width, width, it.first_line);
      });
    }
    fill([&](u32 piece, u32 term) {
      const u32 address = across(piece) + term / 4 * it.stride + term % 4 * width;
      return address ^ (address >> 2 & 0x60);
    });
  });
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
