// The Config and the 16-bit type of this image. The build makes an image for each, and defines the five macros.
#pragma once

#include "recurrence/device/shared_memory.cuh"
#include "recurrence/math/layouts.hpp"

#define WARPVET_QUOTED(text) #text
#define WARPVET_EXPANDED(text) WARPVET_QUOTED(text)
/// As PTX names it.
#define WARPVET_TYPE WARPVET_EXPANDED(WARPVET_DTYPE)

namespace warpvet::recurrence::chunked {

inline constexpr Config kConfig{Architecture::WARPVET_ARCHITECTURE, Gate::WARPVET_GATE, Erase::WARPVET_ERASE,
                                WARPVET_KEYS / kSlab};
inline constexpr core::DType kDType = core::DType::WARPVET_DTYPE;

// Device code may read a constant only if it is a scalar.
inline constexpr Gate kGate = kConfig.gate;
inline constexpr Erase kErase = kConfig.erase;
inline constexpr int kKeySlabs = kConfig.key_slabs;
inline constexpr int kKeys = kConfig.keys();
inline constexpr int kPartSlabs = kConfig.part_slabs();
inline constexpr int kKeyParts = kConfig.key_parts();
inline constexpr bool kFuses = kConfig.fuses();
inline constexpr bool kDecays = kGate != Gate::none;
inline constexpr bool kErases = kConfig.erases();

using Factors = FactorsOf<kConfig>;
using Record = RecordOf<kConfig>;
template <int kSlabs>
using KeySide = KeySideOf<kConfig, kSlabs>;

inline constexpr float kLog2E = 1.4426950408889634F;

/// An element of either 16-bit type.
using Half = std::uint16_t;

WARPVET_DEVICE u32 pack(float low, float high) {
  u32 word;
  asm("cvt.rn." WARPVET_TYPE "x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

WARPVET_DEVICE float2 unpack(u32 word) {
  if constexpr (kDType == core::DType::bf16) return {__uint_as_float(word << 16), __uint_as_float(word & 0xFFFF0000)};
  float2 pair;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(pair.x), "=f"(pair.y)
      : "r"(word));
  return pair;
}

WARPVET_DEVICE float reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

WARPVET_DEVICE float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

}  // namespace warpvet::recurrence::chunked
