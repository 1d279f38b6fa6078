// What A, L and their gradients have in common: a band of 64 x 64 token pairs, weighted and cut to a triangle.
#pragma once

#include "recurrence/chunked/fragments.cuh"

namespace warpvet::recurrence::chunked {

enum class Diagonal : std::uint8_t { dropped, kept };

/// Multiplies pair (i, j) by row_i / |k_j|, and by D_ij for a scalar gate. Pairs above the diagonal become zero.
WARPVET_DEVICE Strip<Square> weigh_pairs(const Strip<Square>& pairs, int band, const Square& row,
                                         const Factors& factors, Diagonal diagonal) {
  return strip_of([&](int block) {
    Square weighed = pairs[block] * row * columns(factors.key_norm, block);
    if constexpr (kGate == Gate::scalar) {
      const Square gap = Square::by_row(factors.log2_decay + kBand * band) - columns(factors.log2_decay, block);
      weighed *= Square::of([&](int at) { return power_of_two(gap[at]); });
    }
    const int reach = kBand * (band - block) + (diagonal == Diagonal::kept ? 1 : 0);
    return Square::of([&](int at) { return Square::column(at) - Square::row(at) < reach ? weighed[at] : 0.0F; });
  });
}

}  // namespace warpvet::recurrence::chunked
