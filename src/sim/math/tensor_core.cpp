#include "sim/math/tensor_core.hpp"

#include <algorithm>

#include "sim/simd.hpp"

namespace warpvet::sim {
namespace {

constexpr int kKeptBits = 25;
/// The exponent given to zero, which takes no part in the alignment.
constexpr s32 kNoExponent = -1000;
/// The alignment goes no lower.
constexpr s32 kLeastExponent = -133;
constexpr s32 kModerate = 45;
constexpr u32 kMostColumns = 256;

s32 exponent_of(float value, s32 least) {
  const s32 field = std::bit_cast<s32>(value) >> 23 & 0xFF;
  return value == 0 ? kNoExponent : std::max(field - 127, least);
}

template <class Real>
Real power_of_two(s32 exponent) {
  if constexpr (sizeof(Real) == 4) {
    return std::bit_cast<float>((std::min(exponent, 127) + 127) << 23);
  } else {
    return std::bit_cast<double>(static_cast<s64>(exponent + 1023) << 52);
  }
}

float cut_to_float(double value) {
  const auto nearest = static_cast<float>(value);
  const bool has_grown = std::abs(static_cast<double>(nearest)) > std::abs(value) && std::abs(value) < 0x1p128;
  return std::bit_cast<float>(std::bit_cast<u32>(nearest) - (has_grown ? 1 : 0));
}

/// Real holds every product exactly.
template <class Real, u32 kTerms>
void sum_exactly(const Factors& a, u32 row, const Factors& b, const float* sums, s32 least_accumulator,
                 double* totals) {
  std::array<Real, kTerms> left;
  std::array<s32, kTerms> left_exponents;
  for (u32 term = 0; term < kTerms; ++term) {
    left[term] = a.values[term * a.columns + row];
    left_exponents[term] = a.exponents[term * a.columns + row];
  }
  const std::size_t columns = b.columns;
  const float* right = b.values.data();
  const s32* right_exponents = b.exponents.data();
#pragma GCC ivdep
  for (std::size_t column = 0; column < columns; ++column) {
    s32 top = std::max(exponent_of(sums[column], least_accumulator), kLeastExponent);
#pragma GCC unroll 16
    for (u32 term = 0; term < kTerms; ++term)
      top = std::max(top, left_exponents[term] + right_exponents[term * columns + column]);
    const Real scale = power_of_two<Real>(kKeptBits - top);
    // Two halves, since all seventeen could overflow 32 bits.
    std::array<s32, 2> halves{static_cast<s32>(sums[column] * scale), 0};
#pragma GCC unroll 16
    for (u32 term = 0; term < kTerms; ++term)
      halves[term % 2] += static_cast<s32>(left[term] * right[term * columns + column] * scale);
    totals[column] = (static_cast<double>(halves[0]) + halves[1]) * power_of_two<double>(top - kKeptBits);
  }
}

/// Infinities and NaNs combine as in ordinary arithmetic. Gives zero if there are none.
float sum_nonfinite(const Factors& a, u32 row, const Factors& b, u32 column, float start) {
  double total = start;
  for (u32 term = 0; term < a.terms; ++term)
    total += static_cast<double>(a.values[term * a.columns + row]) * b.values[term * b.columns + column];
  return std::isfinite(total) ? 0 : canonical(static_cast<float>(total));
}

}  // namespace

void Factors::decode(bool negate) {
  values.resize(bits_.size());
  exponents.resize(bits_.size());
  vectorised([&] {
    const std::size_t count = bits_.size();
    const u32* from = bits_.data();
    float* to = values.data();
    s32* powers = exponents.data();
    if (format == kF16) {
      for (std::size_t at = 0; at < count; ++at) to[at] = from_f16(from[at]);
    } else {
      const int shift = format == kBF16 ? 16 : 0;
      for (std::size_t at = 0; at < count; ++at) to[at] = std::bit_cast<float>(from[at] << shift & 0xFFFFE000);
    }
    const s32 least = 1 - format.bias();
    const float sign = negate ? -1 : 1;
    s32 widest = 0;
    for (std::size_t at = 0; at < count; ++at) {
      to[at] *= sign;
      const s32 exponent = exponent_of(to[at], least);
      powers[at] = exponent;
      widest = std::max(widest, std::abs(exponent) * (exponent != kNoExponent ? 1 : 0));
    }
    is_finite = widest < 128;
    is_moderate = widest <= kModerate;
  });
}

void accumulate(const Factors& a, u32 row, const Factors& b, float* sums, Format accumulator) {
  vectorised([&] {
    const u32 columns = b.columns;
    u32 immoderate = 0;
    u32 nonfinite = 0;
    for (u32 column = 0; column < columns; ++column) {
      const float size = std::abs(sums[column]);
      immoderate |=
          static_cast<u32>(size != 0) & (static_cast<u32>(size < 0x1p-90F) | static_cast<u32>(size > 0x1p90F));
      nonfinite |= static_cast<u32>(!(size <= 0x1.fffffep127F));
    }
    const bool is_finite = a.is_finite && b.is_finite && nonfinite == 0;
    const s32 least = 1 - accumulator.bias();
    std::array<double, kMostColumns> totals;
    if (a.is_moderate && b.is_moderate && immoderate == 0) {
      a.terms == 8 ? sum_exactly<float, 8>(a, row, b, sums, least, totals.data())
                   : sum_exactly<float, 16>(a, row, b, sums, least, totals.data());
    } else {
      a.terms == 8 ? sum_exactly<double, 8>(a, row, b, sums, least, totals.data())
                   : sum_exactly<double, 16>(a, row, b, sums, least, totals.data());
    }
    for (u32 column = 0; !is_finite && column < columns; ++column) {
      if (const float special = sum_nonfinite(a, row, b, column, sums[column]); special != 0) totals[column] = special;
    }
    // Adding zero clears the sign of a zero, as the hardware does.
    if (accumulator == kF16) {
      for (u32 column = 0; column < columns; ++column)
        sums[column] = from_f16(static_cast<u32>(kF16.encode(totals[column]))) + 0.0F;
    } else {
      for (u32 column = 0; column < columns; ++column) sums[column] = canonical(cut_to_float(totals[column]) + 0.0F);
    }
  });
}

}  // namespace warpvet::sim
