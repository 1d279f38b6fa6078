// A warp's band of a product of 64 x 64, on mma.sync, whose right operand is a slab in shared memory.
#pragma once

#include "recurrence/math/tiles.cuh"

namespace warpvet::recurrence::chunked {

/// Where a slab has a product's terms.
enum class Terms : std::uint8_t { rows, columns };

/// Which terms reach a column of the result. A triangle of token pairs has zeros for the others.
enum class Reach : std::uint8_t { all, earlier, later };

/// Sixteen terms for sixteen columns of the result.
template <Terms kTerms, class Tile>
WARPVET_DEVICE Packed load_terms(Tile slab, int block, int term) {
  return kTerms == Terms::rows ? load_right_transposed(slab, term, block) : load_right(slab, block, term);
}

/// sums += left right. `left` gives sixteen of the terms.
template <Terms kTerms, Reach kReach = Reach::all, class Left, class Tile>
WARPVET_DEVICE void add_product(Strip<Fragment>& sums, Left left, Tile right) {
  WARPVET_UNROLLED (int term = 0; term < kBlocks; ++term) {
    const Packed own = left(term);
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      if (kReach == Reach::earlier ? term <= block : kReach == Reach::all || term >= block)
        sums[block] = multiply(own, load_terms<kTerms>(right, block, term), sums[block]);
    }
  }
}

template <Terms kTerms, Reach kReach = Reach::all, class Tile>
WARPVET_DEVICE void add_product(Strip<Fragment>& sums, const Strip<Packed>& left, Tile right) {
  add_product<kTerms, kReach>(sums, [&](int term) { return left[term]; }, right);
}

}  // namespace warpvet::recurrence::chunked
