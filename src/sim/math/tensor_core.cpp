#include "sim/math/tensor_core.hpp"

#include <algorithm>

#include "sim/math/narrow_core.hpp"
#include "sim/simd.hpp"

namespace warpvet::sim {
namespace {

constexpr int kKeptBits = 25;
/// The exponent given to zero, which takes no part in the alignment.
constexpr s32 kNoExponent = -1000;
/// The one given to NaN and the infinities, which stands out even beside a zero.
constexpr s32 kNonfinite = 2000;
/// The alignment goes no lower.
constexpr s32 kLeastExponent = -133;
/// Within this, all that is kept of a sum is a normal float.
constexpr s32 kModerate = 100;

using Tile = Factors::Tile;
constexpr u32 kWidth = Factors::kWidth;

// Eight columns at a time. The compiler does not find this by itself.
using Ints [[gnu::vector_size(kWidth * sizeof(s32))]] = s32;
using Words [[gnu::vector_size(sizeof(Ints))]] = u32;
using Shorts [[gnu::vector_size(sizeof(Ints))]] = s16;
using Floats [[gnu::vector_size(sizeof(Ints))]] = float;

template <class Vector, class Element>
const Vector& as(const Element& first) {
  return *reinterpret_cast<const Vector*>(&first);
}

s32 exponent_of(float value, s32 least) {
  const s32 field = std::bit_cast<s32>(value) >> 23 & 0xFF;
  return value == 0 ? kNoExponent : field == 0xFF ? kNonfinite : std::max(field - 127, least);
}

/// The same for pairs of 16-bit values.
template <const Format& kFormat>
void find_exponents(Tile& tile) {
  constexpr auto kBias = static_cast<s16>(kFormat.bias());
  for (u32 word = 0; word < Factors::kWords; ++word) {
    const Shorts size = as<Shorts>(tile.words[word]) & 0x7FFF;
    const Shorts field = size >> kFormat.fraction;
    const Shorts finite = (field > 1 ? field : 1) - kBias;
    const Shorts exponents = size == 0 ? s16{kNoExponent} : field == s16{2 * kBias + 1} ? s16{kNonfinite} : finite;
    std::memcpy(&tile.exponents[word], &exponents, sizeof exponents);
  }
}

template <const Format& kFormat, float kValue(u32)>
void decode_pairs(Tile& tile, u32 signs) {
  for (std::size_t word = 0; word < Factors::kWords; ++word) {
#pragma GCC unroll 1
    for (u32 row = 0; row < kWidth; ++row) {
      const u32 pair = tile.words[word][row] ^ signs;
      tile.values[2 * word][row] = kValue(pair & 0xFFFF);
      tile.values[2 * word + 1][row] = kValue(pair >> 16);
    }
  }
  find_exponents<kFormat>(tile);
}

void decode_tf32(Tile& tile, u32 sign) {
  for (u32 word = 0; word < Factors::kWords; ++word) {
#pragma GCC unroll 1
    for (u32 row = 0; row < kWidth; ++row) {
      const auto value = std::bit_cast<float>((tile.words[word][row] ^ sign) & 0xFFFFE000);
      tile.values[word][row] = value;
      tile.exponents[word][row] = static_cast<u16>(exponent_of(value, 1 - kTF32.bias())) * 0x10001U;
    }
  }
}

double power_of_two(s32 exponent) { return std::bit_cast<double>(static_cast<s64>(exponent + 1023) << 52); }

float cut_to_float(double value) {
  const auto nearest = static_cast<float>(value);
  const bool has_grown = std::abs(static_cast<double>(nearest)) > std::abs(value) && std::abs(value) < 0x1p128;
  return std::bit_cast<float>(std::bit_cast<u32>(nearest) - (has_grown ? 1 : 0));
}

/// The rule as it stands, for any values. Infinities and NaNs combine as in ordinary arithmetic.
double sum_one(const Factors& a, u32 row, const Factors& b, u32 column, float start, s32 least_accumulator) {
  const auto left = [&](u32 term) { return a.tile(row).values[term][row % kWidth]; };
  const auto right = [&](u32 term) { return b.tile(column).values[term][column % kWidth]; };
  const s32 least = 1 - traits_of(a.type).format.bias();
  s32 top = std::max(exponent_of(start, least_accumulator), kLeastExponent);
  double plain = start;
  for (u32 term = 0; term < a.terms; ++term) {
    top = std::max(top, exponent_of(left(term), least) + exponent_of(right(term), least));
    plain += static_cast<double>(left(term)) * right(term);
  }
  if (!std::isfinite(plain)) return plain;
  const double scale = power_of_two(kKeptBits - top);
  auto total = static_cast<s64>(start * scale);
  for (u32 term = 0; term < a.terms; ++term) total += static_cast<s64>(scale * left(term) * right(term));
  return static_cast<double>(total) / scale;
}

/// The same for 8 x 8 sums and an f32 accumulator, in floats that round toward zero. Those that lack the range are
/// left as they were, and marked. Three short loops keep the host's pipelines fuller than one long one.
template <u32 kTerms>
void sum_tile(const Tile& a, const Tile& b, Floats* sums, Ints* is_left) {
  std::array<Floats, kWidth> scales;
  for (u32 row = 0; row < kWidth; ++row) {
    Shorts pairs = Shorts{} + s16{2 * kNoExponent};
#pragma GCC unroll 8
    for (u32 word = 0; word < Factors::kWords; ++word) {
      const Shorts both = as<Shorts>(b.exponents[word]) + reinterpret_cast<Shorts>(Words{} + a.exponents[word][row]);
      pairs = pairs > both ? pairs : both;
    }
    const auto lower = reinterpret_cast<Shorts>(reinterpret_cast<Words>(pairs) << 16);
    const Ints of_products = reinterpret_cast<Ints>(pairs > lower ? pairs : lower) >> 16;
    const Floats start = sums[row];
    const Ints of_start = start == 0 ? kNoExponent : (reinterpret_cast<Ints>(start) >> 23 & 0xFF) - 127;
    Ints top = of_products > of_start ? of_products : of_start;
    top &= top > kNoExponent / 2;
    is_left[row] = (top < 0 ? -top : top) > kModerate;
    scales[row] = reinterpret_cast<Floats>(reinterpret_cast<Words>((kKeptBits + 127 - top) & ~is_left[row]) << 23);
  }
  constexpr u32 kAtOnce = 4;
  std::array<Words, kWidth> totals;
  for (u32 first = 0; first < kWidth; first += kAtOnce) {
    std::array<Words, kAtOnce> some{};
#pragma GCC unroll 2
    for (u32 term = 0; term < kTerms; ++term) {
#pragma GCC unroll 4
      for (u32 row = 0; row < kAtOnce; ++row) {
        const Floats product = as<Floats>(b.values[term]) * a.values[term][first + row];
        some[row] += reinterpret_cast<Words>(__builtin_convertvector(product * scales[first + row], Ints));
      }
    }
    for (u32 row = 0; row < kAtOnce; ++row) totals[first + row] = some[row];
  }
  for (u32 row = 0; row < kWidth; ++row) {
    // Sixteen products fit in 32 bits. With the accumulator they may not.
    const auto start = reinterpret_cast<Words>(__builtin_convertvector(sums[row] * scales[row], Ints));
    const Words total = totals[row] + start;
    is_left[row] |= reinterpret_cast<Ints>((total ^ start) & (total ^ totals[row]));
    const auto unscale = reinterpret_cast<Floats>((254U << 23) - reinterpret_cast<Words>(scales[row]));
    sums[row] = is_left[row] < 0 ? sums[row] : __builtin_convertvector(reinterpret_cast<Ints>(total), Floats) * unscale;
  }
}

[[gnu::noinline]] void sum_slowly(const Factors& a, u32 row, const Factors& b, u32 column, float& sum,
                                  Format accumulator) {
  const double total = sum_one(a, row, b, column, sum, 1 - accumulator.bias());
  const float cut = accumulator == kF16 ? from_f16(static_cast<u32>(kF16.encode(total))) : cut_to_float(total);
  // Adding zero clears the sign of a zero, as the hardware does.
  sum = canonical(cut + 0.0F);
}

}  // namespace

void Factors::decode(bool negate) {
  is_negated = negate;
  if (is_narrow(type)) return;
  vectorised([&] {
    for (u32 at = 0; at < rows / kWidth; ++at) {
      if (type == FactorType::f16) decode_pairs<kF16, from_f16>(tiles_[at], negate ? 0x80008000 : 0);
      if (type == FactorType::bf16) decode_pairs<kBF16, from_bf16>(tiles_[at], negate ? 0x80008000 : 0);
      if (type == FactorType::tf32) decode_tf32(tiles_[at], negate ? 0x80000000 : 0);
    }
  });
}

void accumulate(const Factors& a, u32 first, const Factors& b, Sums& sums, Accumulator accumulator,
                const Scales* scales) {
  if (is_narrow(a.type)) return accumulate_narrow(a, first, b, sums, accumulator, scales);
  // Negative for each sum that is still to do, in the order of `sums`.
  alignas(sizeof(Ints)) std::array<s32, std::size_t{kWarpRows} * Factors::kMostRows> is_left;
  const bool may_be_quick = accumulator.format == kF32;
  s32 any = may_be_quick ? 0 : -1;
  const auto place = [&](u32 row, u32 column) { return &is_left[&sums.at(row, column) - &sums.at(0, 0)]; };
  if (may_be_quick) {
    vectorised([&] {
      const RoundingScope scope(Rounding::zero);
      Ints all{};
      for (u32 column = 0; column < b.rows; column += kWidth) {
        for (u32 row = 0; row < kWarpRows; row += kWidth) {
          auto* to = reinterpret_cast<Floats*>(&sums.at(row, column));
          auto* marks = reinterpret_cast<Ints*>(place(row, column));
          a.terms == 8 ? sum_tile<8>(a.tile(first + row), b.tile(column), to, marks)
                       : sum_tile<16>(a.tile(first + row), b.tile(column), to, marks);
          for (u32 at = 0; at < kWidth; ++at) all |= marks[at];
        }
      }
      for (u32 at = 0; at < kWidth; ++at) any |= all[at];
    });
  }
  for (u32 column = 0; any < 0 && column < b.rows; ++column) {
    for (u32 row = 0; row < kWarpRows; ++row) {
      if (!may_be_quick || *place(row, column) < 0)
        sum_slowly(a, first + row, b, column, sums.at(row, column), accumulator.format);
    }
  }
}

}  // namespace warpvet::sim
