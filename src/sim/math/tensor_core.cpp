#include "sim/math/tensor_core.hpp"

#include <algorithm>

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

// Eight columns at a time. The compiler does not find this by itself.
constexpr u32 kWidth = 8;
using Ints [[gnu::vector_size(kWidth * sizeof(s32))]] = s32;
using Floats [[gnu::vector_size(kWidth * sizeof(float))]] = float;
using Doubles [[gnu::vector_size(kWidth * sizeof(double))]] = double;

template <class Vector, class Element>
void load(Vector& to, const Element* from) {
  std::memcpy(&to, from, sizeof to);
}

s32 exponent_of(float value, s32 least) {
  const s32 field = std::bit_cast<s32>(value) >> 23 & 0xFF;
  return value == 0 ? kNoExponent : field == 0xFF ? kNonfinite : std::max(field - 127, least);
}

double power_of_two(s32 exponent) { return std::bit_cast<double>(static_cast<s64>(exponent + 1023) << 52); }

float cut_to_float(double value) {
  const auto nearest = static_cast<float>(value);
  const bool has_grown = std::abs(static_cast<double>(nearest)) > std::abs(value) && std::abs(value) < 0x1p128;
  return std::bit_cast<float>(std::bit_cast<u32>(nearest) - (has_grown ? 1 : 0));
}

/// The rule as it stands, for any finite values.
double sum_one(const Factors& a, u32 row, const Factors& b, u32 column, float start, s32 least_accumulator) {
  s32 top = std::max(exponent_of(start, least_accumulator), kLeastExponent);
  for (u32 term = 0; term < a.terms; ++term)
    top = std::max(top, a.exponents[term * a.columns + row] + b.exponents[term * b.columns + column]);
  const double scale = power_of_two(kKeptBits - top);
  auto total = static_cast<s64>(start * scale);
  for (u32 term = 0; term < a.terms; ++term)
    total += static_cast<s64>(scale * a.values[term * a.columns + row] * b.values[term * b.columns + column]);
  return static_cast<double>(total) / scale;
}

/// The same for eight columns and an f32 accumulator, in floats. False, with nothing changed, if they lack the range.
template <u32 kTerms>
bool sum_eight(const Factors& a, u32 row, const Factors& b, u32 column, float* sums) {
  const float* left = &a.values[row];
  const s32* left_exponents = &a.exponents[row];
  const float* right = &b.values[column];
  const s32* right_exponents = &b.exponents[column];
  const std::size_t down_a = a.columns;
  const std::size_t down_b = b.columns;
  Floats start, values;
  Ints exponents;
  load(start, sums);
  Ints top = start == 0 ? kNoExponent : (reinterpret_cast<Ints>(start) >> 23 & 0xFF) - 127;
#pragma GCC unroll 16
  for (std::size_t term = 0; term < kTerms; ++term) {
    load(exponents, right_exponents + term * down_b);
    exponents += left_exponents[term * down_a];
    top = top > exponents ? top : exponents;
  }
  top = top < kNoExponent / 2 ? 0 : top;
  const Ints is_extreme = (top < -kModerate) | (top > kModerate);
  std::array<u64, kWidth / 2> any;
  load(any, &is_extreme);
  if ((any[0] | any[1] | any[2] | any[3]) != 0) return false;
  const auto scale = reinterpret_cast<Floats>((kKeptBits + 127 - top) << 23);
  // Two halves, since all seventeen could overflow 32 bits.
  Ints even = __builtin_convertvector(start * scale, Ints);
  Ints odd{};
#pragma GCC unroll 16
  for (std::size_t term = 0; term < kTerms; ++term) {
    load(values, right + term * down_b);
    (term % 2 == 0 ? even : odd) += __builtin_convertvector(values * left[term * down_a] * scale, Ints);
  }
  using Longs [[gnu::vector_size(sizeof(Doubles))]] = s64;
  const Doubles total = __builtin_convertvector(even, Doubles) + __builtin_convertvector(odd, Doubles);
  const auto cut = reinterpret_cast<Doubles>(reinterpret_cast<Longs>(total) & -(s64{1} << 29));
  const Floats result = __builtin_convertvector(cut, Floats) * reinterpret_cast<Floats>((top - kKeptBits + 127) << 23);
  std::memcpy(sums, &result, sizeof result);
  return true;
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
    for (std::size_t at = 0; at < count; ++at) {
      to[at] *= sign;
      powers[at] = exponent_of(to[at], least);
    }
  });
}

void accumulate(const Factors& a, u32 row, const Factors& b, float* sums, Format accumulator) {
  const bool may_be_quick = accumulator == kF32;
  vectorised([&] {
    for (u32 first = 0; first < b.columns; first += kWidth) {
      if (may_be_quick &&
          (a.terms == 8 ? sum_eight<8>(a, row, b, first, sums + first) : sum_eight<16>(a, row, b, first, sums + first)))
        continue;
      for (u32 column = first; column < first + kWidth; ++column) {
        const float special = sum_nonfinite(a, row, b, column, sums[column]);
        const double total = special != 0 ? special : sum_one(a, row, b, column, sums[column], 1 - accumulator.bias());
        // Adding zero clears the sign of a zero, as the hardware does.
        sums[column] = canonical(
            (accumulator == kF16 ? from_f16(static_cast<u32>(kF16.encode(total))) : cut_to_float(total)) + 0.0F);
      }
    }
  });
}

}  // namespace warpvet::sim
