#include "sim/math/formats.hpp"

#include <algorithm>
#include <limits>

namespace warpvet::sim {

double Format::decode(u64 value) const {
  if (*this == kF64) return std::bit_cast<double>(value);
  const u64 size = magnitude(value);
  const auto field = static_cast<int>(size >> fraction);
  const u64 significand = size % least_normal() + (field != 0 ? least_normal() : 0);
  const auto unit =
      std::bit_cast<double>(static_cast<u64>(std::max(field, 1) - bias() - fraction + kF64.bias()) << kF64.fraction);
  const double result = is_nan(value)      ? std::numeric_limits<double>::quiet_NaN()
                        : size > largest() ? std::numeric_limits<double>::infinity()
                                           : static_cast<double>(significand) * unit;
  return (value & sign()) != 0 ? -result : result;
}

u64 Format::encode(bool is_negative, u64 significand, int power, Rounding rounding) const {
  const u64 signed_zero = is_negative ? sign() : 0;
  if (significand == 0) return signed_zero;
  const int spare = std::countl_zero(significand);
  const int field = power + 63 - spare + bias();
  const int dropped = std::min(63 - fraction + std::max(1 - field, 0), 66);
  const auto wide = static_cast<unsigned __int128>(significand) << spare;
  const auto kept = static_cast<u64>(wide >> dropped);
  const auto rest = wide - (static_cast<unsigned __int128>(kept) << dropped);
  const auto half = static_cast<unsigned __int128>(1) << (dropped - 1);
  const bool is_outward = rounding == (is_negative ? Rounding::down : Rounding::up);
  const bool is_near = rounding == Rounding::nearest || rounding == Rounding::away;
  const bool goes_up = is_near ? rest > half || (rest == half && (rounding == Rounding::away || kept % 2 == 1))
                               : is_outward && rest != 0;
  // The leading bit of `kept` carries into the exponent's field.
  const u64 size = (static_cast<u64>(std::clamp(field - 1, 0, 1 << exponent)) << fraction) + kept + (goes_up ? 1 : 0);
  if (size <= largest()) return signed_zero | size;
  return signed_zero | ((is_near || is_outward) && has_infinity ? infinity() : largest());
}

u64 Format::encode(double value, Rounding rounding) const {
  if (std::isnan(value)) return nan();
  if (std::isinf(value)) return (value < 0 ? sign() : 0) | (has_infinity ? infinity() : largest());
  const u64 size = kF64.magnitude(std::bit_cast<u64>(value));
  const auto field = static_cast<int>(size >> kF64.fraction);
  return encode(std::signbit(value), size % kF64.least_normal() + (field != 0 ? kF64.least_normal() : 0),
                std::max(field, 1) - kF64.bias() - kF64.fraction, rounding);
}

u64 Format::encode_flushing(double value, Rounding rounding) const {
  const u64 bits = encode(value, rounding);
  return magnitude(encode(2 * value, rounding)) < 2 * least_normal() ? bits & sign() : bits;
}

}  // namespace warpvet::sim
