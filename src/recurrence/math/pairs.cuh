// What A, L and their gradients have in common: a band of 64 x 64 token pairs, weighted and cut to a triangle.
#pragma once

#include "recurrence/math/fragments.cuh"

namespace warpvet::recurrence::chunked {

enum class Diagonal : std::uint8_t { dropped, kept };

/// Multiplies pair (i, j) by row_i / |k_j|, and by D_ij for a scalar gate. Pairs above the diagonal become zero.
WARPVET_DEVICE Strip<Fragment> weigh_pairs(const Strip<Fragment>& pairs, int band, const Fragment& row,
                                           const Factors& factors, Diagonal diagonal) {
  return strip_of([&](int block) {
    Fragment weighed = pairs[block] * row * columns(factors.key_norm, block);
    if constexpr (kGate == Gate::scalar) {
      const Fragment gap = Fragment::by_row(factors.log2_decay + kBand * band) - columns(factors.log2_decay, block);
      weighed *= Fragment::of([&](int at) { return power_of_two(gap[at]); });
    }
    const int reach = kBand * (band - block) + (diagonal == Diagonal::kept ? 1 : 0);
    return Fragment::of([&](int at) { return Fragment::column(at) - Fragment::row(at) < reach ? weighed[at] : 0.0F; });
  });
}

}  // namespace warpvet::recurrence::chunked
