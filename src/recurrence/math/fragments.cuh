// Pieces of matrices across a warp's registers, laid out as every tensor core since sm_80 takes them.
#pragma once

#include "recurrence/math/member.cuh"

namespace warpvet::recurrence::chunked {

/// 16 x 16 in fp32. Bit 0 of an element's index counts one column, bit 1 eight rows, and bit 2 eight columns.
struct Fragment {
  float at[8];

  WARPVET_DEVICE float& operator[](int element) { return at[element]; }
  WARPVET_DEVICE float operator[](int element) const { return at[element]; }

  WARPVET_DEVICE static int row(int element) { return lane() / 4 + (element & 2) * 4; }
  WARPVET_DEVICE static int column(int element) { return lane() % 4 * 2 + (element & 1) + (element & 4) * 2; }
  WARPVET_DEVICE static bool is_on_diagonal(int element) { return row(element) == column(element); }

  template <class Value>
  WARPVET_DEVICE static Fragment of(Value value) {
    Fragment fragment;
    WARPVET_UNROLLED (int element = 0; element < 8; ++element) fragment[element] = value(element);
    return fragment;
  }

  WARPVET_DEVICE static Fragment filled(float value) {
    return of([&](int) { return value; });
  }

  /// Each column holds one of sixteen values.
  WARPVET_DEVICE static Fragment by_column(const float* values) {
    const float2 left = *reinterpret_cast<const float2*>(values + column(0));
    const float2 right = *reinterpret_cast<const float2*>(values + column(4));
    return {{left.x, left.y, left.x, left.y, right.x, right.y, right.x, right.y}};
  }

  WARPVET_DEVICE static Fragment by_row(const float* values) {
    return of([&](int element) { return values[row(element)]; });
  }

  /// From the values of this lane's two rows.
  WARPVET_DEVICE static Fragment by_row(float2 values) {
    return of([&](int element) { return (element & 2) == 0 ? values.x : values.y; });
  }
};

WARPVET_DEVICE Fragment operator+(const Fragment& a, const Fragment& b) {
  return Fragment::of([&](int at) { return a[at] + b[at]; });
}
WARPVET_DEVICE Fragment operator-(const Fragment& a, const Fragment& b) {
  return Fragment::of([&](int at) { return a[at] - b[at]; });
}
WARPVET_DEVICE Fragment operator-(const Fragment& a) {
  return Fragment::of([&](int at) { return -a[at]; });
}
WARPVET_DEVICE Fragment operator*(const Fragment& a, const Fragment& b) {
  return Fragment::of([&](int at) { return a[at] * b[at]; });
}
WARPVET_DEVICE void operator+=(Fragment& a, const Fragment& b) { a = a + b; }
WARPVET_DEVICE void operator-=(Fragment& a, const Fragment& b) { a = a - b; }
WARPVET_DEVICE void operator*=(Fragment& a, const Fragment& b) { a = a * b; }

/// Element by element, or the compiler may index a Strip at run time, and so move it to local memory.
WARPVET_DEVICE Fragment choose(bool takes_first, const Fragment& first, const Fragment& second) {
  return Fragment::of([&](int at) {
    float chosen;
    asm("{ .reg .pred p; setp.ne.b32 p, %3, 0; selp.f32 %0, %1, %2, p; }"
        : "=f"(chosen)
        : "f"(first[at]), "f"(second[at]), "r"(int{takes_first}));
    return chosen;
  });
}

/// A Fragment in 16 bits, two elements to a word.
struct alignas(16) Packed {
  u32 word[4];
};

WARPVET_DEVICE Packed pack(const Fragment& fragment) {
  Packed packed;
  WARPVET_UNROLLED (int at = 0; at < 4; ++at) packed.word[at] = pack(fragment[2 * at], fragment[2 * at + 1]);
  return packed;
}

WARPVET_DEVICE Fragment unpack(const Packed& packed) {
  return Fragment::of(
      [&](int at) { return at % 2 == 0 ? unpack(packed.word[at / 2]).x : unpack(packed.word[at / 2]).y; });
}

/// Rounded once, as the product in fp32 would be. sm_80 multiplies pairs of bf16 only in an fma.
WARPVET_DEVICE Packed operator*(Packed a, const Packed& b) {
  constexpr u32 kMinusZeros = 0x80008000;
  WARPVET_UNROLLED (int at = 0; at < 4; ++at)
    asm("fma.rn." WARPVET_TYPE "x2 %0, %0, %1, %2;" : "+r"(a.word[at]) : "r"(b.word[at]), "r"(kMinusZeros));
  return a;
}

/// The same word, which the compiler takes to be new. Otherwise it would hold what it made of it earlier, and spill.
WARPVET_DEVICE u32 afresh(u32 word) {
  asm volatile("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(word));
  return word;
}

WARPVET_DEVICE Packed afresh(Packed packed) {
  WARPVET_UNROLLED (int at = 0; at < 4; ++at) packed.word[at] = afresh(packed.word[at]);
  return packed;
}

/// The order in memory for a right operand of `multiply`, which needs its words 0 and 2 in neighbouring registers. A
/// second call undoes the first.
WARPVET_DEVICE Packed swap_middle(Packed packed) {
  return {{packed.word[0], packed.word[2], packed.word[1], packed.word[3]}};
}

/// What `pack` leaves out.
WARPVET_DEVICE Packed rounded_off(const Fragment& fragment) { return pack(fragment - unpack(pack(fragment))); }

/// 16 x 64: one warp's band of a product.
template <class Block>
struct Strip {
  Block block[kBlocks];

  WARPVET_DEVICE Block& operator[](int index) { return block[index]; }
  WARPVET_DEVICE const Block& operator[](int index) const { return block[index]; }
};

template <class Make>
WARPVET_DEVICE auto strip_of(Make make) {
  Strip<decltype(make(0))> strip;
  WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) strip[block] = make(block);
  return strip;
}

WARPVET_DEVICE Strip<Packed> pack(const Strip<Fragment>& strip) {
  return strip_of([&](int block) { return pack(strip[block]); });
}

/// The block that lies on the diagonal, of a band of token pairs.
WARPVET_DEVICE Fragment own_block(const Strip<Fragment>& strip, int band) {
  Fragment own = strip[0];
  WARPVET_UNROLLED (int block = 1; block < kBlocks; ++block) own = choose(block == band, strip[block], own);
  return own;
}

/// Gives `work` the band as a constant. One branch so stands for many, across which no load could start early.
template <class Work>
WARPVET_DEVICE void branch_on_band(int band, Work work) {
  if (band >= 2) return band == 3 ? work(3) : work(2);
  return band == 0 ? work(0) : work(1);
}

/// The sixteen values of a chunk that belong to a block, as columns.
WARPVET_DEVICE Fragment columns(const float* values, int block) { return Fragment::by_column(values + kBand * block); }

WARPVET_DEVICE void scale_columns(Strip<Fragment>& strip, const float* factors) {
  WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) strip[block] *= columns(factors, block);
}

/// sum + left right^T, by this warp alone.
WARPVET_DEVICE Fragment multiply(const Packed& left, const Packed& right, Fragment sum = {}) {
  WARPVET_UNROLLED (int half = 0; half < 2; ++half) {
    float* to = sum.at + 4 * half;
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." WARPVET_TYPE "." WARPVET_TYPE
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(to[0]), "+f"(to[1]), "+f"(to[2]), "+f"(to[3])
                 : "r"(left.word[0]), "r"(left.word[1]), "r"(left.word[2]), "r"(left.word[3]), "r"(right.word[half]),
                   "r"(right.word[2 + half]));
  }
  return sum;
}

WARPVET_DEVICE float from_lane_xor(float value, int mask) { return __shfl_xor_sync(kAllLanes, value, mask); }

/// Over aligned groups of `kLanes` lanes.
template <int kLanes>
WARPVET_DEVICE float sum_of_lanes(float value) {
  WARPVET_UNROLLED (int mask = 1; mask < kLanes; mask *= 2) value += from_lane_xor(value, mask);
  return value;
}

/// The sum over the earlier lanes of a group, and over all. A later lane's value never touches the first.
template <int kLanes>
WARPVET_DEVICE float2 sum_before_and_total(float value) {
  float before = 0;
  WARPVET_UNROLLED (int mask = 1; mask < kLanes; mask *= 2) {
    const float other = from_lane_xor(value, mask);
    if ((lane() & mask) != 0) before += other;
    value += other;
  }
  return {before, value};
}

/// A lane and its partner each give up one of two sums, and finish the other. The lane with the `mask` bit has the
/// second.
WARPVET_DEVICE float exchange_sums(float first, float second, int mask) {
  const bool takes_second = (lane() & mask) != 0;
  return (takes_second ? second : first) + from_lane_xor(takes_second ? first : second, mask);
}

/// Stores the sum of each of the sixteen rows, from each lane's shares of its two.
WARPVET_DEVICE void store_row_sums(float* sums, float2 shares) {
  const bool takes_lower = lane() % 2 != 0;
  float sum = exchange_sums(shares.x, shares.y, 1);
  sum += from_lane_xor(sum, 2);
  if (lane() % 4 < 2) sums[Fragment::row(2 * takes_lower)] = sum;
}

/// Adds to this lane's shares those of a * b.
WARPVET_DEVICE void add_row_dots(float2& shares, const Fragment& a, const Fragment& b) {
  WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
    float& share = (at & 2) == 0 ? shares.x : shares.y;
    share = fmaf(a[at], b[at], share);
  }
}

/// Stores the sum of each of the sixteen columns.
WARPVET_DEVICE void store_column_sums(float* sums, const Fragment& fragment) {
  const bool takes_right = (lane() & 16) != 0;
  const bool takes_odd = (lane() & 8) != 0;
  const float even = exchange_sums(fragment[0] + fragment[2], fragment[4] + fragment[6], 16);
  const float odd = exchange_sums(fragment[1] + fragment[3], fragment[5] + fragment[7], 16);
  float sum = exchange_sums(even, odd, 8);
  sum += from_lane_xor(sum, 4);
  if ((lane() & 4) == 0) sums[Fragment::column(4 * takes_right + takes_odd)] = sum;
}

/// The same for all 64 columns, with no lane idle in any exchange. `place` says where a block's sums go.
template <class Place>
WARPVET_DEVICE void store_column_sums(const Strip<Fragment>& strip, Place place) {
  float2 halves[kBlocks];
  WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
    const Fragment& terms = strip[block];
    halves[block] = {exchange_sums(terms[0] + terms[2], terms[4] + terms[6], 16),
                     exchange_sums(terms[1] + terms[3], terms[5] + terms[7], 16)};
  }
  const auto join = [](float2 first, float2 second, int mask) {
    return float2{exchange_sums(first.x, second.x, mask), exchange_sums(first.y, second.y, mask)};
  };
  const float2 sums = join(join(halves[0], halves[1], 4), join(halves[2], halves[3], 4), 8);
  *reinterpret_cast<float2*>(place(lane() / 4 % 4) + Fragment::column(lane() / 16 * 4)) = sums;
}

}  // namespace warpvet::recurrence::chunked
