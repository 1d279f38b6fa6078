// The gradients of key_gradients.cuh for a gate on each channel, whose decays cannot be in M and N.
//
// Each block of sixteen tokens has two anchors for each channel, which are whole powers of two. For i in block I and j
// in block J, with G in base 2,
//
//   D_ij = late_i * 2^(p_I - r_J) * early_j         late_i = 2^(G_i - p_I)         early_j = 2^(r_J - G_j)
//
// So q * late, e * late and k * early are rounded once, and go from block to block with no further rounding. A block
// that decays little has both anchors at its middle, and its own pairs are one more product. A steep one has them at
// its ends, and takes its own pairs a level at a time, as decay.cuh describes. In float16, q * late and e * late
// are lifted, with a power of two for each channel.
//
// The blocks are finished one by one, from the last, so that few operands are held at once. The last makes the keys of
// all. A block's place in the tile of g holds G, then the steps of dg, and then dg.
#pragma once

#include "recurrence/math/decay.cuh"
#include "recurrence/math/key_gradients.cuh"

namespace warpvet::recurrence::chunked {

class ChannelKeyBand : KeyBand {
 public:
  using KeyBand::KeyBand;

  /// As in ScalarKeyBand. dg and db take the places of g and b.
  WARPVET_DEVICE void differentiate(float2 overlap) {
    if (!is_bf16()) lift_ = Lift(mildest_gates());
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) anchor(block);
    steep_ = opaque(steep_);
    const float2 through = between(last_, {});
    add_to_first_gate({through.x * overlap.x, through.y * overlap.y});
    WARPVET_UNROLLED (int block = kBlocks - 1; block >= 0; --block) {
      const Inputs in = inputs(block);
      const Fragment sums = gates(block), factor = late(block, sums);
      queries_[block] = pack(in.q * lift_.raised(factor));
      if constexpr (kErases) erasers_[block] = pack(in.e * lift_.raised(factor));
      Fragment step = add_later_tokens(block, in.k, early(block, sums));
      add_earlier_tokens(block, factor, step);
      if (is_steep(block)) add_levels(block, step);
      WARPVET_UNROLLED (int at = 0; at < 8; ++at) gate(block, at) = step[at];
      finish_block(block, inputs(block));
    }
    float2 so_far = first_gate_;
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      const Fragment d_g = running_sum(gates(block), so_far);
      WARPVET_UNROLLED (int at = 0; at < 8; ++at) gate(block, at) = check_.checked(d_g[at]);
    }
  }

 private:
  /// Each factor of such a block is within 2^58 of one, which leaves bf16 and fp32 ample range. Sixteen gates of -5
  /// pass. float16 has not the range, so there every block is steep.
  static constexpr float kMostMildDecay = 116;

  /// Of this lane's two rows, in base 2. Zeros take any lift, so the padding's gates have no say.
  WARPVET_DEVICE float2 mildest_gates() const {
    float2 most{-INFINITY, -INFINITY};
#pragma unroll 1
    for (int block = 0; block < kBlocks; ++block) {
      const Packed q = raw(tiles_.q, block), k = raw(tiles_.k, block);
      WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
        float& in_row = (at & 2) == 0 ? most.x : most.y;
        const u32 digits = (q.word[at / 2] | k.word[at / 2]) & 0x7FFF << at % 2 * 16;
        in_row = fmaxf(in_row, digits != 0 ? gate(block, at) : -INFINITY);
      }
    }
    return {Lift::most_of_lanes<4>(most.x) * kLog2E, Lift::most_of_lanes<4>(most.y) * kLog2E};
  }

  /// Finds a block's anchors. G takes the place of g.
  WARPVET_DEVICE void anchor(int block) {
    const Fragment own = Fragment::of([&](int at) { return bounded_log2(gate(block, at)); });
    const float2 before = last_;
    const Fragment sums = running_sum(own, last_) + own;
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) gate(block, at) = sums[at];
    const float widest = fmaxf(fabsf(last_.x - before.x), fabsf(last_.y - before.y));
    const bool is_mild = __all_sync(kAllLanes, widest <= kMostMildDecay) && is_bf16();
    steep_ |= is_mild ? 0 : 1 << block;
    const auto whole = [&](float2 end) {
      return float2{rintf(is_mild ? (before.x + last_.x) / 2 : end.x),
                    rintf(is_mild ? (before.y + last_.y) / 2 : end.y)};
    };
    late_anchors_[block] = whole(before);
    early_anchors_[block] = whole(last_);
  }

  /// Makes c, but for a steep block's own pairs, and returns its part of each token's step of dg. The state's share
  /// never leaves dg again, so it has nothing to cancel, and takes k unrounded.
  WARPVET_DEVICE Fragment add_later_tokens(int block, const Fragment& k, const Fragment& factor) {
    if (block == kBlocks - 1) keys_[block] = pack(k * factor);
    Fragment& c = c_[block];
    c *= columns(factors_.writing, block) * Fragment::by_row(between(last_, early_anchors_[block])) * factor;
    const Fragment from_state = k * c;
    Fragment pairs{};
    WARPVET_UNROLLED (int later = kBlocks - 1; later >= block; --later) {
      const auto add = [&](Packed& operand, Blocked tile) {
        const float2* from = later == block + 1 ? late_anchors_ : early_anchors_;
        if (later > block) operand = operand * shift(from[block + 1], early_anchors_[block]);
        const Packed left = later == block ? if_mild(block, operand) : operand;
        pairs = multiply(left, load_right_transposed(tile, later, block), pairs);
      };
      add(queries_[later], m());
      if constexpr (kErases) add(erasers_[later], n());
    }
    pairs = lift_.lowered(pairs);
    c += pairs * factor;
    return from_state + unpack(keys_[block]) * pairs;
  }

  /// The same for dq and de.
  WARPVET_DEVICE void add_earlier_tokens(int block, const Fragment& factor, Fragment& step) {
    Fragment &dq = dq_[block], &de = de_[block];
    const Fragment since = Fragment::by_row(between(late_anchors_[block], {}));
    float2 shares{};
    dq *= columns(factors_.reading, block) * since;
    add_row_dots(shares, lowered(queries_[block]), dq);
    if constexpr (kErases) {
      de *= -columns(factors_.erasing, block) * since;
      add_row_dots(shares, lowered(erasers_[block]), de);
    }
    add_to_first_gate(shares);
    WARPVET_UNROLLED (int earlier = 0; earlier <= block; ++earlier) {
      if (block == kBlocks - 1 && earlier < block)
        keys_[earlier] = pack(unpack(raw(tiles_.k, earlier)) * early(earlier, gates(earlier)));
      // float16 has no mild block, and would spill with this product of zeros.
      if (earlier == block && !is_bf16()) break;
      Packed k = earlier == block ? if_mild(block, keys_[block]) : afresh(keys_[earlier]);
      // An operand goes a block at a time, since the power of two for several blocks could underflow before it does.
      WARPVET_UNROLLED (int from = earlier; from < block; ++from)
        k = k * shift(late_anchors_[from + 1], (from == earlier ? early_anchors_ : late_anchors_)[from]);
      dq = multiply(k, load_right(m(), block, earlier), dq);
      if constexpr (kErases) de = multiply(k, load_right(n(), block, earlier), de);
    }
    step -= lowered(queries_[block]) * dq;
    if constexpr (kErases) step -= lowered(erasers_[block]) * de;
    dq *= factor;
    if constexpr (kErases) de *= factor;
  }

  WARPVET_DEVICE Fragment lowered(const Packed& operand) const { return lift_.lowered(unpack(operand)); }

  /// Lanes' shares are added up at once. Otherwise ptxas would put off finding them, and hold all their terms.
  WARPVET_DEVICE void add_to_first_gate(float2 shares) {
    first_gate_ = {first_gate_.x + sum_of_lanes<4>(shares.x), first_gate_.y + sum_of_lanes<4>(shares.y)};
  }

  /// A steep block's own pairs. Unrolled, the levels would overflow the instruction cache.
  WARPVET_DEVICE void add_levels(int block, Fragment& step) {
    __syncwarp();
#pragma unroll 1
    for (int level = 0; level < kLevels; ++level) {
      const Fragment factor = to_middle(level, block);
      // Lanes read each other's G, which the steps will overwrite.
      __syncwarp();
      const Inputs in = inputs(block);
      const auto for_rows = [&](Blocked tile) { return pairs_at(level, load_right(tile, block, block)); };
      const auto for_columns = [&](Blocked tile) { return pairs_at(level, load_right_transposed(tile, block, block)); };
      const Packed q = pack(in.q * factor), k = pack(in.k * factor);
      const Fragment dq = lift_.lowered(multiply(k, for_rows(m())));
      Fragment c = multiply(q, for_columns(m()));
      dq_[block] += factor * dq;
      step -= unpack(q) * dq;
      if constexpr (kErases) {
        const Packed e = pack(in.e * factor);
        const Fragment de = lift_.lowered(multiply(k, for_rows(n())));
        c = multiply(e, for_columns(n()), c);
        de_[block] += factor * de;
        step -= unpack(e) * de;
      }
      c = lift_.lowered(c);
      c_[block] += factor * c;
      step += unpack(k) * c;
    }
  }

  /// Each token's decay to or from the middle of its span at a level, which follows the last token of the early half.
  /// Those of the late half are lifted.
  WARPVET_DEVICE Fragment to_middle(int level, int block) const {
    const int half = 1 << level;
    const auto is_late = [&](int at) { return (Fragment::column(at) & half) != 0; };
    const Fragment decays = Fragment::of([&](int at) {
      const int middle = (Fragment::column(0) & -2 * half) + half - 1;
      const float since = gate(block, at) - gate(2 * block + (half < 8 ? at / 4 : 0), middle, at);
      return power_of_two(is_late(at) ? since : -since);
    });
    const Fragment lifted = lift_.raised(decays);
    return Fragment::of([&](int at) { return !is_bf16() && is_late(at) ? lifted[at] : decays[at]; });
  }

  /// `so_far` and the sum of the terms before each token. It then takes in all sixteen.
  WARPVET_DEVICE static Fragment running_sum(const Fragment& terms, float2& so_far) {
    Fragment before;
    WARPVET_UNROLLED (int at = 0; at < 8; at += 2) {
      float& in_row = (at & 2) == 0 ? so_far.x : so_far.y;
      const float2 lanes = sum_before_and_total<4>(terms[at] + terms[at + 1]);
      before[at] = in_row + lanes.x;
      before[at + 1] = before[at] + terms[at];
      in_row += lanes.y;
    }
    return before;
  }

  WARPVET_DEVICE Fragment late(int block, const Fragment& sums) const {
    return powers_of_two(sums - Fragment::by_row(late_anchors_[block]));
  }

  WARPVET_DEVICE Fragment early(int block, const Fragment& sums) const {
    return powers_of_two(Fragment::by_row(early_anchors_[block]) - sums);
  }

  WARPVET_DEVICE bool is_steep(int block) const { return !is_bf16() || (steep_ >> block & 1) != 0; }

  WARPVET_DEVICE Packed if_mild(int block, Packed operand) const {
    WARPVET_UNROLLED (int at = 0; at < 4; ++at) operand.word[at] = is_steep(block) ? 0 : operand.word[at];
    return operand;
  }

  /// Of a token in one eighth of the chunk, in an element's row. The swizzle only flips bits, so one address gives all
  /// the others.
  WARPVET_DEVICE float& gate(int eighth, int token, int at) const {
    const u32 first = opaque(tiles_.g.byte(0, 4 * (kBand * band_ + Fragment::row(0))));
    return shared<float>(opaque(first ^ token * (128 + 16) ^ (at & 2) * 16) + eighth * 8 * 128);
  }

  WARPVET_DEVICE float& gate(int block, int at) const { return gate(2 * block + at / 4, Fragment::column(at % 2), at); }

  WARPVET_DEVICE Fragment gates(int block) const {
    return Fragment::of([&](int at) { return gate(block, at); });
  }

  /// The decay from an earlier G to a later one, for this lane's two rows.
  WARPVET_DEVICE static float2 between(float2 later, float2 earlier) {
    return {power_of_two(later.x - earlier.x), power_of_two(later.y - earlier.y)};
  }

  /// The same between two anchors. Both rows share one register, since a product can take either half of it twice.
  WARPVET_DEVICE static Packed shift(float2 later, float2 earlier) {
    const float2 rows = between(later, earlier);
    u32 upper, lower;
    asm("{ .reg .b16 x, y; mov.b32 {x, y}, %2; mov.b32 %0, {x, x}; mov.b32 %1, {y, y}; }"
        : "=r"(upper), "=r"(lower)
        : "r"(pack(rows.x, rows.y)));
    return {{upper, lower, upper, lower}};
  }

  WARPVET_DEVICE static Fragment powers_of_two(const Fragment& exponents) {
    return Fragment::of([&](int at) { return power_of_two(exponents[at]); });
  }

  Strip<Packed> queries_{}, erasers_{}, keys_{};
  float2 late_anchors_[kBlocks] = {}, early_anchors_[kBlocks] = {};
  float2 last_{};        ///< G at the end of the blocks that have their anchors.
  float2 first_gate_{};  ///< The first token's dg.
  Lift lift_;
  u32 steep_ = 0;  ///< A bit for each block.
};

}  // namespace warpvet::recurrence::chunked
