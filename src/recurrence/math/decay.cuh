// The decay between any two of sixteen tokens, for a gate on each channel, as a product of two factors.
//
// Tokens i > j meet at the level of the highest bit in which they differ. There i lies in the late half of a span of
// 2^(level + 1) tokens, and j in the early half, so D_ij = (decay from the middle to i) * (decay from j to the middle).
// Neither factor exceeds 1, neither depends on a gate after i, and no long sums are subtracted. One matrix product
// serves all the pairs of a level.
#pragma once

#include "recurrence/math/fragments.cuh"

namespace warpvet::recurrence::chunked {

inline constexpr int kLevels = 4;

/// Whether an element of a Fragment of token pairs belongs to a level, on either side of the diagonal.
WARPVET_DEVICE bool meets_at(int level, int element) {
  const bool crosses_halves = element / 2 % 2 != element / 4;
  if (level == kLevels - 1 || crosses_halves) return level == kLevels - 1 && crosses_halves;
  return (Fragment::row(0) ^ Fragment::column(element % 2)) >> level == 1;
}

WARPVET_DEVICE Packed pairs_at(int level, Packed pairs) {
  WARPVET_UNROLLED (int at = 0; at < 4; ++at) {
    pairs.word[at] &= (meets_at(level, 2 * at) ? 0xFFFFU : 0) | (meets_at(level, 2 * at + 1) ? 0xFFFF0000U : 0);
  }
  return pairs;
}

/// Each token's decays within its span, which starts as the token alone. The tokens are rows.
struct Decay {
  Fragment since;  ///< From the start of the span, with the token's own.
  Fragment until;  ///< To its end, without.
  Fragment total;

  WARPVET_DEVICE explicit Decay(const Fragment& g)
      : since(Fragment::of([&](int at) { return power_of_two(g[at] * kLog2E); })),
        until(Fragment::filled(1)),
        total(since) {}

  /// Each token's factor at the level that comes next.
  WARPVET_DEVICE Fragment to_middle(int level) const {
    return Fragment::of([&](int at) { return is_late(level, at) ? since[at] : until[at]; });
  }

  /// Joins the two halves of that level.
  WARPVET_DEVICE void widen(int level) {
    const Fragment other =
        Fragment::of([&](int at) { return level == 3 ? total[at ^ 2] : from_lane_xor(total[at], 4 << level); });
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
      if (is_late(level, at)) since[at] *= other[at];
      if (!is_late(level, at)) until[at] *= other[at];
    }
    total *= other;
  }

  /// With all sixteen tokens as the span.
  WARPVET_DEVICE Decay over_block() const {
    Decay wide = *this;
    WARPVET_UNROLLED (int level = 0; level < kLevels; ++level) wide.widen(level);
    return wide;
  }

 private:
  /// The top bit of a token's number is a bit of its element's index, and the others are bits of its lane.
  WARPVET_DEVICE static bool is_late(int level, int element) {
    return (level == 3 ? element & 2 : lane() & 4 << level) != 0;
  }
};

}  // namespace warpvet::recurrence::chunked
