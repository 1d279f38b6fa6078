// T = (I + L)^-1, by four warps that each have a band of L. Substitution needs no bound on L, where a series would.
//
//   T_ii by substitution in fp32        T_ij^T = -(sum_(j <= k < i) T_kj^T L_ik^T) T_ii^T
#pragma once

#include "recurrence/math/pairs.cuh"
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

/// The transpose of a block of L becomes that of (I + L)^-1. A lane takes a column.
WARPVET_DEVICE void invert_block(float (&block)[kBand][kBand + 4]) {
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

WARPVET_DEVICE Packed& block_part(Erasures& erasures, int row, int column, int index) {
  return reinterpret_cast<Packed&>(erasures.blocks[row * (row + 1) / 2 + column][index][lane()]);
}

WARPVET_DEVICE void publish_block(Erasures& erasures, int row, int column, const Fragment& block) {
  const Parts parts = Parts::of(block);
  block_part(erasures, row, column, 0) = swap_middle(parts.high);
  block_part(erasures, row, column, 1) = swap_middle(parts.low);
}

/// Each warp leaves its band of L for `invert`.
WARPVET_DEVICE void publish_lower(const LowerBand& lower, int band, Erasures& erasures) {
  WARPVET_UNROLLED (int block = 0; block < kBlocks - 1; ++block) {
    if (block < band) publish_block(erasures, band, block, lower.earlier[block]);
  }
  WARPVET_UNROLLED (int at = 0; at < 8; ++at)
    erasures.diagonal[band][Fragment::column(at)][Fragment::row(at)] = lower.own[at];
}

/// Each warp writes its band of T^T into a Blocked tile. `barrier` is that of their warpgroup.
WARPVET_DEVICE void invert(int band, Erasures& erasures, char* tile, Barrier barrier) {
  const auto published = [&](int row, int column) {
    return Parts{swap_middle(block_part(erasures, row, column, 0)), swap_middle(block_part(erasures, row, column, 1))};
  };
  auto& diagonal = erasures.diagonal[band];
  invert_block(diagonal);
  publish_block(erasures, band, band,
                Fragment::of([&](int at) { return diagonal[Fragment::column(at)][Fragment::row(at)]; }));
  const Parts own = Parts::of(Fragment::of([&](int at) { return diagonal[Fragment::row(at)][Fragment::column(at)]; }));
  sync(barrier, kWarpgroup);
  Strip<Packed> inverse;
  // Each block goes into all the later sums as soon as it is known, so that few products wait on one another.
  branch_on_band(band, [&](int first) {
    Strip<Fragment> sums{};
    WARPVET_UNROLLED (int k = 0; k < kBlocks; ++k) {
      Parts solved{};
      if (k >= first) {
        solved = k == first ? own : Parts::of(multiply(Parts::of(-sums[k]), published(k, k)));
        WARPVET_UNROLLED (int i = k + 1; i < kBlocks; ++i) sums[i] = multiply(solved, published(i, k), sums[i]);
      }
      inverse[k] = solved.high;
    }
  });
  store_blocked(tile, band, inverse);
}

}  // namespace warpvet::recurrence::chunked
