// The Config of this image, from macros that the build defines, and its 16-bit type.
//
// A kernel is compiled once, for bfloat16, which nearly halves the build. cmake/FinishPtx.cmake makes the float16 image
// of that PTX: it renames the type in every instruction, and replaces the two marked lines below.
#pragma once

#include "recurrence/device/shared_memory.cuh"
#include "recurrence/math/layouts.hpp"

// Only a narrow image has to say.
#ifndef WARPVET_BLOCK_SLABS
#define WARPVET_BLOCK_SLABS 2
#endif

/// As PTX names it.
#define WARPVET_TYPE "bf16"

namespace warpvet::recurrence::chunked {

inline constexpr Config kConfig{Architecture::WARPVET_ARCHITECTURE, Gate::WARPVET_GATE, Erase::WARPVET_ERASE,
                                WARPVET_KEYS / kSlab, WARPVET_BLOCK_SLABS};

// Device code may read a constant only if it is a scalar.
inline constexpr Gate kGate = kConfig.gate;
inline constexpr Erase kErase = kConfig.erase;
inline constexpr int kKeySlabs = kConfig.key_slabs;
inline constexpr int kBlockSlabs = kConfig.block_slabs;
inline constexpr int kKeys = kConfig.keys();
inline constexpr int kPartSlabs = kConfig.part_slabs();
inline constexpr int kKeyParts = kConfig.key_parts();
inline constexpr Architecture kArchitecture = kConfig.architecture;
inline constexpr bool kDecays = kGate != Gate::none;
inline constexpr bool kErases = kConfig.erases();
inline constexpr bool kScansPair = kConfig.scans_pair();
inline constexpr bool kSendsResults = kConfig.sends_results();
inline constexpr bool kCarriesBeta = kConfig.carries_beta();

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

/// A constant to ptxas, which drops what the type does not need.
WARPVET_DEVICE bool is_bf16() {
  int answer;
  asm("/* is_bf16 */ mov.b32 %0, 1;" : "=r"(answer));
  return answer != 0;
}

WARPVET_DEVICE float2 unpack(u32 word) {
  float2 pair;
  asm("/* unpack */ shl.b32 %0, %2, 16; and.b32 %1, %2, 0xFFFF0000;" : "=&f"(pair.x), "=f"(pair.y) : "r"(word));
  return pair;
}

WARPVET_DEVICE float reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

/// A gate as a power of two. Below the bound the decay is zero in fp32 all the same, and a running sum would swallow
/// the gates that follow.
WARPVET_DEVICE float bounded_log2(float gate) {
  constexpr float kLeast = -150;
  float bounded;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(bounded) : "f"(gate * kLog2E), "f"(kLeast));
  return bounded;
}

WARPVET_DEVICE float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

}  // namespace warpvet::recurrence::chunked
