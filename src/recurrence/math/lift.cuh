// Keeps the terms of dg within float16's range under steep gates.
//
// Each term has the decay of at least one token, so a chunk's mildest gate bounds them all. An operand that has such a
// decay is lifted by the power of two that undoes that gate, and what is made of it is lowered again in fp32. bfloat16
// has the range already, and there all of this is dropped.
#pragma once

#include "recurrence/math/fragments.cuh"

namespace warpvet::recurrence::chunked {

/// For a lane's two rows.
class Lift {
 public:
  Lift() = default;

  /// From the mildest gates, in base 2.
  WARPVET_DEVICE explicit Lift(float2 mildest) : powers_(undoing(mildest.x) >> 16 | undoing(mildest.y)) {}

  /// Of a scalar gate, by a whole warp. The first token's gate is in no pair's decay.
  WARPVET_DEVICE static Lift of_pairs(const Factors& factors, int rows) {
    if (kGate != Gate::scalar || is_bf16()) return {};
    const auto gate = [&](int token) {
      return token > 0 && token < rows ? factors.log2_decay[token] - factors.log2_decay[token - 1] : -INFINITY;
    };
    const float mildest = most_of_lanes<32>(fmaxf(gate(lane()), gate(lane() + 32)));
    return rows > 1 ? Lift({mildest, mildest}) : Lift{};
  }

  template <int kLanes>
  WARPVET_DEVICE static float most_of_lanes(float value) {
    WARPVET_UNROLLED (int gap = 1; gap < kLanes; gap *= 2) value = fmaxf(value, from_lane_xor(value, gap));
    return value;
  }

  WARPVET_DEVICE Fragment raised(const Fragment& values) const { return times(values, false); }
  WARPVET_DEVICE Fragment lowered(const Fragment& values) const { return times(values, true); }

 private:
  /// It leaves fp32 room for the terms that are lifted along with the others, and have no decay.
  static constexpr float kMost = kGate == Gate::scalar ? 96 : 120;
  static constexpr u32 kOne = 0x3F800000, kOnes = kOne | kOne >> 16;

  WARPVET_DEVICE static bool is_idle() { return !kDecays || is_bf16(); }

  /// The bits of a power of two in fp32.
  WARPVET_DEVICE static u32 undoing(float gate) {
    return kOne + (static_cast<u32>(fminf(fmaxf(-gate, 0), kMost)) << 23);
  }

  WARPVET_DEVICE Fragment times(const Fragment& values, bool lowers) const {
    const u32 powers = lowers ? 2 * kOnes - afresh(powers_) : afresh(powers_);
    const Fragment factor =
        Fragment::by_row(float2{__uint_as_float(powers << 16), __uint_as_float(powers & 0xFFFF0000)});
    return Fragment::of([&](int at) { return is_idle() ? values[at] : values[at] * factor[at]; });
  }

  u32 powers_ = kOnes;  ///< The upper halves of both rows' factors, since the gradients have few registers to spare.
};

}  // namespace warpvet::recurrence::chunked
