// T = (I + L)^-1, by four warps that each have a band of L. Substitution needs no bound on L, where a series would.
//
//   T_ii by substitution in fp32        T_ij^T = -(sum_(j <= k < i) T_kj^T L_ik^T) T_ii^T
#pragma once

#include "recurrence/math/tiles.cuh"

namespace warpvet::recurrence::chunked {

/// A block as the sum of two in 16 bits, which keeps twice their digits.
struct Parts {
  Packed high, low;

  WARPVET_DEVICE static Parts of(const Fragment& fragment) { return {pack(fragment), rounded_off(fragment)}; }
};

WARPVET_DEVICE Fragment multiply(const Parts& left, const Parts& right, Fragment sum = {}) {
  return multiply(left.high, right.high, multiply(left.high, right.low, multiply(left.low, right.high, sum)));
}

/// Leaves the transpose of (I + lower)^-1 in `block`. A lane takes a column.
WARPVET_DEVICE void invert_block(const Fragment& lower, float (&block)[kBand][kBand + 4]) {
  WARPVET_UNROLLED (int at = 0; at < 8; ++at) block[Fragment::column(at)][Fragment::row(at)] = lower[at];
  __syncwarp();
  float column[kBand];
  WARPVET_UNROLLED (int i = 0; i < kBand; ++i) column[i] = i == lane() ? 1.0F : 0.0F;
  WARPVET_UNROLLED (int j = 0; j < kBand - 1; ++j) {
    WARPVET_UNROLLED (int first = (j + 1) / 4 * 4; first < kBand; first += 4) {
      const float4 four = load_whole(&block[j][first]);
      const float below[] = {four.x, four.y, four.z, four.w};
      WARPVET_UNROLLED (int i = first; i < first + 4; ++i) {
        if (i > j) column[i] = fmaf(-below[i - first], column[j], column[i]);
      }
    }
  }
  __syncwarp();
  WARPVET_UNROLLED (int i = 0; i < kBand; i += 4) {
    if (lane() < kBand)
      reinterpret_cast<float4&>(block[lane()][i]) = {column[i], column[i + 1], column[i + 2], column[i + 3]};
  }
  __syncwarp();
}

/// Each warp writes its band of T^T into a Blocked tile.
WARPVET_DEVICE void invert(const Strip<Fragment>& lower, int band, Erasures& erasures, char* tile) {
  const auto part = [&](int row, int column, int index) -> Packed& {
    return reinterpret_cast<Packed&>(erasures.blocks[row * (row + 1) / 2 + column][index][lane()]);
  };
  const auto publish = [&](int column, const Parts& parts) {
    part(band, column, 0) = parts.high;
    part(band, column, 1) = parts.low;
  };
  const auto published = [&](int row, int column) { return Parts{part(row, column, 0), part(row, column, 1)}; };
  WARPVET_UNROLLED (int block = 0; block < kBlocks - 1; ++block) {
    if (block < band) publish(block, Parts::of(lower[block]));
  }
  auto& diagonal = erasures.diagonal[band];
  invert_block(own_block(lower, band), diagonal);
  publish(band, Parts::of(Fragment::of([&](int at) { return diagonal[Fragment::column(at)][Fragment::row(at)]; })));
  const Parts own = Parts::of(Fragment::of([&](int at) { return diagonal[Fragment::row(at)][Fragment::column(at)]; }));
  sync(Barrier::helpers, kWarpgroup);
  Strip<Parts> solved{};
  WARPVET_UNROLLED (int i = 0; i < kBlocks; ++i) {
    if (i == band) solved[i] = own;
    if (i > band) {
      Fragment sum{};
      WARPVET_UNROLLED (int k = 0; k < i; ++k) {
        if (k >= band) sum = multiply(solved[k], published(i, k), sum);
      }
      solved[i] = Parts::of(multiply(Parts::of(-sum), published(i, i)));
    }
    store_blocked(tile, band, i, solved[i].high);
  }
}

}  // namespace warpvet::recurrence::chunked
