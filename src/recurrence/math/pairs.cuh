// What A, L and their gradients have in common: a band of 64 x 64 token pairs, weighted and cut to a triangle.
#pragma once

#include "recurrence/math/fragments.cuh"

namespace warpvet::recurrence::chunked {

enum class Diagonal : std::uint8_t { dropped, kept };

/// A band of token pairs up to the diagonal.
struct LowerBand {
  Fragment earlier[kBlocks - 1];  ///< Only the blocks before the band's own mean anything.
  Fragment own;

  WARPVET_DEVICE static LowerBand of(const Strip<Fragment>& strip, int band) {
    return {{strip[0], strip[1], strip[2]}, own_block(strip, band)};
  }

  WARPVET_DEVICE LowerBand operator*(const Fragment& row) const {
    return {{earlier[0] * row, earlier[1] * row, earlier[2] * row}, own * row};
  }

  /// Gives each block's number and its pairs to `take`, with zeros above the diagonal.
  template <class Take>
  WARPVET_DEVICE void for_packed(int band, Take take) const {
    WARPVET_UNROLLED (int other = 0; other < kBlocks - 1; ++other) {
      Packed packed = pack(earlier[other]);
      WARPVET_UNROLLED (int at = 0; at < 4; ++at) packed.word[at] = other < band ? packed.word[at] : 0;
      take(other < band ? other : other + 1, packed);
    }
    take(band, pack(own));
  }
};

/// Multiplies pair (i, j) by row_i / |k_j|, and by D_ij for a scalar gate. Pairs above the diagonal become zero.
WARPVET_DEVICE LowerBand weigh_pairs(LowerBand pairs, int band, const Fragment& row, const Factors& factors,
                                     Diagonal diagonal) {
  const auto decay = [](const Fragment& later, const Fragment& earlier) {
    return Fragment::of([&](int at) { return kGate == Gate::scalar ? power_of_two(later[at] - earlier[at]) : 1.0F; });
  };
  const Fragment sums = Fragment::by_row(factors.log2_decay + kBand * band);
  // The decay from an earlier block is split just before the band, so it takes one power for each row and each column.
  const Fragment split = Fragment::filled(factors.log2_decay[max(kBand * band - 1, 0)]);
  const Fragment late = row * decay(sums, split);
  WARPVET_UNROLLED (int block = 0; block < kBlocks - 1; ++block) {
    const Fragment early = columns(factors.key_norm, block) * decay(split, columns(factors.log2_decay, block));
    pairs.earlier[block] = pairs.earlier[block] * late * early;
  }
  const Fragment own =
      pairs.own * row * columns(factors.key_norm, band) * decay(sums, columns(factors.log2_decay, band));
  const int reach = diagonal == Diagonal::kept ? 1 : 0;
  pairs.own = Fragment::of([&](int at) {
    // Elements 2 and 3 lie below the diagonal in every lane, and 4 and 5 above it.
    const bool is_kept = at / 2 == 1 || (at / 2 != 2 && Fragment::column(at) - Fragment::row(at) < reach);
    return is_kept ? own[at] : 0.0F;
  });
  return pairs;
}

}  // namespace warpvet::recurrence::chunked
