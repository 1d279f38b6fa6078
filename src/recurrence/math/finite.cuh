// Notices results that are not finite, and takes such inputs out.
#pragma once

#include "recurrence/math/fragments.cuh"

namespace warpvet::recurrence::chunked {

WARPVET_DEVICE Fragment finite_or_zero(const Fragment& fragment) {
  return Fragment::of([&](int at) { return isfinite(fragment[at]) ? fragment[at] : 0.0F; });
}

WARPVET_DEVICE u32 finite_or_zero(u32 halves) {
  const u32 clear = ~halves & (is_bf16() ? 0x7F807F80 : 0x7C007C00);
  return halves & (((clear & 0xFFFF) != 0 ? 0xFFFF : 0) | (clear >> 16 != 0 ? 0xFFFF0000 : 0));
}

/// Minus infinity stays, since it is a decay of zero.
WARPVET_DEVICE float gate_or_zero(float g) { return g < INFINITY ? g : 0.0F; }

/// With one instruction for each register.
class FiniteCheck {
 public:
  WARPVET_DEVICE float checked(float value) {
    witness_ = fmaf(value, 0.0F, witness_);
    return value;
  }

  WARPVET_DEVICE Packed checked(Packed packed) {
    WARPVET_UNROLLED (int at = 0; at < 4; ++at) {
      asm("fma.rn." WARPVET_TYPE "x2 %0, %1, %2, %0;" : "+r"(half_witnesses_) : "r"(packed.word[at]), "r"(0));
    }
    return packed;
  }

  WARPVET_DEVICE bool all_were_finite() const { return witness_ == 0 && (half_witnesses_ & 0x7FFF7FFF) == 0; }

 private:
  // Zero times a finite value is zero, and times any other is NaN.
  float witness_ = 0;
  u32 half_witnesses_ = 0;
};

}  // namespace warpvet::recurrence::chunked
