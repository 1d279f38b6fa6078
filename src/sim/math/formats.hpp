// Binary floating-point formats, and exact conversion between them under any rounding.
#pragma once

#include <cmath>

#include "sim/lanes.hpp"
#include "sim/math/rounding.hpp"

namespace warpvet::sim {

struct Format {
  int exponent = 0;
  int fraction = 0;
  bool has_infinity = true;
  bool has_nan = true;

  constexpr int bits() const { return 1 + exponent + fraction; }
  constexpr int bias() const { return (1 << (exponent - 1)) - 1; }
  constexpr u64 sign() const { return u64{1} << (exponent + fraction); }
  constexpr u64 least_normal() const { return u64{1} << fraction; }
  constexpr u64 one() const { return static_cast<u64>(bias()) << fraction; }
  constexpr u64 infinity() const { return sign() - least_normal(); }
  /// The one that the GPU's arithmetic gives. A format with none takes its largest value instead.
  constexpr u64 nan() const { return sign() - 1; }
  constexpr u64 largest() const { return has_infinity ? infinity() - 1 : nan() - (has_nan ? 1 : 0); }
  constexpr u64 magnitude(u64 value) const { return value & (sign() - 1); }
  constexpr bool is_nan(u64 value) const { return magnitude(value) > largest() + (has_infinity ? 1 : 0); }
  constexpr u64 flushed(u64 value) const { return magnitude(value) < least_normal() ? value & sign() : value; }
  /// Clamped to [0, 1], with NaN as 0.
  constexpr u64 saturated(u64 value) const {
    return is_nan(value) || (value & sign()) != 0 ? 0 : value < one() ? value : one();
  }
  constexpr bool operator==(const Format&) const = default;

  double decode(u64 value) const;
  /// Rounds significand * 2^power.
  u64 encode(bool is_negative, u64 significand, int power, Rounding rounding) const;
  u64 encode(double value, Rounding rounding = Rounding::nearest) const;
  /// Gives zero for what would round below the least normal were there no limit to the exponent.
  u64 encode_flushing(double value, Rounding rounding = Rounding::nearest) const;
};

inline constexpr Format kF64{11, 52};
inline constexpr Format kF32{8, 23};
inline constexpr Format kTF32{8, 10};
inline constexpr Format kF16{5, 10};
inline constexpr Format kBF16{8, 7};
inline constexpr Format kE5M2{5, 2};
inline constexpr Format kE4M3{4, 3, false};
inline constexpr Format kE3M2{3, 2, false, false};
inline constexpr Format kE2M3{2, 3, false, false};
inline constexpr Format kE2M1{2, 1, false, false};

// The common conversions, without branches so that they vectorise.

inline float canonical(float value) { return std::isnan(value) ? std::bit_cast<float>(0x7FFFFFFFU) : value; }

inline float flushed(float value) { return std::abs(value) < 0x1p-126F ? std::copysign(0.0F, value) : value; }

inline float from_bf16(u32 bits) { return std::bit_cast<float>(bits << 16); }

inline float from_f16(u32 bits) {
  const u32 magnitude = bits & 0x7FFF;
  const u32 normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 224U << 23 : 112U << 23);
  const auto subnormal = std::bit_cast<u32>(static_cast<float>(static_cast<s32>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

inline u32 to_bf16(float value) {
  const auto bits = std::bit_cast<u32>(value);
  return std::isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline u32 to_f16(float value) {
  const u32 magnitude = std::bit_cast<u32>(value) & 0x7FFFFFFF;
  const u32 normal = (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // Adding one half leaves the value in the last bits, in units of 2^-24.
  const u32 subnormal = std::bit_cast<u32>(std::abs(value) + 0.5F) - std::bit_cast<u32>(0.5F);
  const u32 rounded = magnitude < 113U << 23 ? subnormal : normal < 0x7C00 ? normal : 0x7C00;
  return std::isnan(value) ? 0x7FFF : rounded | (std::bit_cast<u32>(value) >> 16 & 0x8000);
}

}  // namespace warpvet::sim
