#include "sim/math/narrow_core.hpp"

#include <algorithm>

#include "sim/simd.hpp"

namespace warpvet::sim {
namespace {

constexpr u32 kWidth = Factors::kWidth;
constexpr u32 kMostTerms = 64;
constexpr u32 kGroup = 16;
constexpr s32 kNoExponent = -1000;
constexpr s32 kLeastExponent = -133;
constexpr int kShortBits = 13;

/// Doubles hold every product and every aligned sum exactly, and combine infinities and NaNs as the hardware does.
struct Number {
  double value;
  s32 exponent;  ///< That by which it is aligned.
};

Number number_of(double value, Format format) {
  if (value == 0 || !std::isfinite(value)) return {value, kNoExponent};
  const auto field = static_cast<s32>(kF64.magnitude(std::bit_cast<u64>(value)) >> kF64.fraction);
  return {value, std::max(field - kF64.bias(), 1 - format.bias())};
}

double power_of_two(s32 exponent) {
  return std::bit_cast<double>(static_cast<s64>(exponent + kF64.bias()) << kF64.fraction);
}

using Table = std::array<Number, 256>;

const Table& table_of(FactorType type) {
  static const auto kTables = [] {
    std::array<Table, kFactorTraits.size()> tables{};
    for (std::size_t at = 0; at < tables.size(); ++at) {
      const FactorTraits& traits = kFactorTraits[at];
      for (u32 bits = 0; traits.width <= 8 && bits < 1U << traits.width; ++bits) {
        const bool is_negative = traits.is_signed && bits >> (traits.width - 1) != 0;
        tables[at][bits] = is_integer(static_cast<FactorType>(at))
                               ? Number{static_cast<double>(bits) - (is_negative ? 1 << traits.width : 0), 0}
                               : number_of(traits.format.decode(bits), traits.format);
      }
    }
    return tables;
  }();
  return kTables[static_cast<std::size_t>(type)];
}

Number scale_of(const Scales& scales, u32 word, u32 block) {
  const u32 bits = word >> 8 * block & 0xFF;
  if (scales.is_e4m3) return table_of(FactorType::e4m3)[kE4M3.magnitude(bits)];
  const s32 exponent = static_cast<s32>(bits) - 127;
  return bits == 0xFF ? Number{std::nan(""), kNoExponent} : Number{power_of_two(exponent), exponent};
}

template <class T>
using Eight = std::array<T, kWidth>;

/// Eight rows, with their scales multiplied in.
struct Tile {
  Tile(const Factors& factors, u32 first, const Scales* scales, const u32* own_scales) {
    const Table& table = table_of(factors.type);
    const u32 width = traits_of(factors.type).width;
    const u32 blocks = scales != nullptr ? scales->count : 1;
    const u32 length = factors.terms / blocks;
    for (u32 row = 0; row < kWidth; ++row) {
      for (u32 block = 0; block < blocks; ++block) {
        const Number scale = scales != nullptr ? scale_of(*scales, own_scales[row], block) : Number{1, 0};
        const double factor = factors.is_negated ? -scale.value : scale.value;
        for (u32 term = block * length; term < (block + 1) * length; ++term) {
          const Number one =
              table[factors.word(first + row, term * width / 32) >> term * width % 32 & ((1U << width) - 1)];
          values[term][row] = one.value * factor;
          exponents[term][row] = scale.exponent + (factors.type == FactorType::e2m1x2 ? 0 : one.exponent);
        }
      }
    }
  }

  std::array<Eight<double>, kMostTerms> values;
  std::array<Eight<s32>, kMostTerms> exponents;
};

/// Adds the products of some terms, for one row of A and eight columns.
void add_exactly(Eight<double>& totals, const Tile& a, u32 row, const Tile& b, u32 first, u32 count) {
  for (u32 term = first; term < first + count; ++term) {
#pragma GCC unroll 1
    for (u32 at = 0; at < kWidth; ++at) totals[at] += a.values[term][row] * b.values[term][at];
  }
}

void sum_integers(const Tile& a, u32 row, const Tile& b, u32 terms, float* sums, bool saturates) {
  Eight<double> totals{};
  add_exactly(totals, a, row, b, 0, terms);
  for (u32 at = 0; at < kWidth; ++at) {
    const s64 total = static_cast<s64>(totals[at]) + read_as<s32>(reinterpret_cast<const std::byte*>(sums + at));
    const auto kept = static_cast<s32>(saturates ? std::clamp<s64>(total, INT32_MIN, INT32_MAX) : total);
    std::memcpy(sums + at, &kept, sizeof kept);
  }
}

float finished(double total, Accumulator accumulator) {
  if (accumulator.format == kF16) return canonical(from_f16(static_cast<u32>(kF16.encode(total))) + 0.0F);
  if (!std::isfinite(total) || std::abs(total) >= 0x1p128) return canonical(static_cast<float>(total));
  const auto nearest = static_cast<float>(total);
  const u32 cut = std::bit_cast<u32>(nearest) - (std::abs(static_cast<double>(nearest)) > std::abs(total) ? 1 : 0);
  const int dropped = accumulator.is_short ? kF32.fraction - kShortBits : 0;
  return std::bit_cast<float>(cut >> dropped << dropped) + 0.0F;
}

/// `kStep` products are added exactly before they are aligned.
template <u32 kStep>
void sum_floats(const Tile& a, u32 row, const Tile& b, u32 terms, float* sums, Accumulator accumulator) {
  const int kept_bits = kStep == kGroup ? 35 : accumulator.is_short ? kShortBits : 25;
  Eight<s32> tops;
  for (u32 at = 0; at < kWidth; ++at)
    tops[at] = std::max(number_of(sums[at], accumulator.format).exponent, kLeastExponent);
  for (u32 term = 0; term < terms; term += kStep) {
#pragma GCC unroll 1
    for (u32 at = 0; at < kWidth; ++at) tops[at] = std::max(tops[at], a.exponents[term][row] + b.exponents[term][at]);
  }
  Eight<double> units;
  Eight<double> totals;
  for (u32 at = 0; at < kWidth; ++at) {
    units[at] = power_of_two(kept_bits - tops[at]);
    totals[at] = std::trunc(sums[at] * units[at]);
  }
  for (u32 term = 0; term < terms; term += kStep) {
    Eight<double> products{};
    if constexpr (kStep != 1) add_exactly(products, a, row, b, term, kStep);
#pragma GCC unroll 1
    for (u32 at = 0; at < kWidth; ++at)
      totals[at] += std::trunc((kStep == 1 ? a.values[term][row] * b.values[term][at] : products[at]) * units[at]);
  }
  for (u32 at = 0; at < kWidth; ++at) sums[at] = finished(totals[at] * power_of_two(tops[at] - kept_bits), accumulator);
}

}  // namespace

void accumulate_narrow(const Factors& a, u32 first, const Factors& b, Sums& sums, Accumulator accumulator,
                       const Scales* scales) {
  vectorised([&] {
    const auto half = [&](u32 row) {
      return Tile(a, first + row, scales, scales != nullptr ? &scales->of_a[row] : nullptr);
    };
    const std::array left = {half(0), half(kWidth)};
    for (u32 column = 0; column < b.rows; column += kWidth) {
      const Tile right(b, column, scales, scales != nullptr ? &scales->of_b[column] : nullptr);
      for (u32 row = 0; row < kWarpRows; ++row) {
        float* to = &sums.at(row, column);
        if (is_integer(a.type)) {
          sum_integers(left[row / kWidth], row % kWidth, right, a.terms, to, accumulator.saturates);
        } else if (a.type == FactorType::e2m1x2) {
          sum_floats<kGroup>(left[row / kWidth], row % kWidth, right, a.terms, to, accumulator);
        } else {
          sum_floats<1>(left[row / kWidth], row % kWidth, right, a.terms, to, accumulator);
        }
      }
    }
  });
}

}  // namespace warpvet::sim
