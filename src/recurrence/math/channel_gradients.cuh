// The gradients of key_gradients.cuh for a gate on each channel, whose decays cannot be in M and N.
//
// Each block of sixteen tokens has two anchors for each channel, which are whole powers of two. For i in block I and j
// in block J, with G in base 2,
//
//   D_ij = late_i * 2^(p_I - r_J) * early_j         late_i = 2^(G_i - p_I)         early_j = 2^(r_J - G_j)
//
// So q * late, e * late and k * early are rounded once, and go from block to block with no further rounding. A block
// that decays little has both anchors at its middle, and its own pairs are one more product. A steep one has them at
// its ends, and takes its own pairs a level at a time, as decay.cuh describes.
#pragma once

#include "recurrence/math/decay.cuh"
#include "recurrence/math/key_gradients.cuh"

namespace warpvet::recurrence::chunked {

class ChannelKeyBand : KeyBand {
 public:
  using KeyBand::KeyBand;

  /// As in ScalarKeyBand. dg and db take the places of g and b.
  WARPVET_DEVICE void differentiate(float2 overlap) {
    float2 start{};
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) anchor(block, start);
    float2 first_gate = enter_states(start, overlap);
    add_pairs_of_blocks();
    Strip<Fragment> steps = strip_of([&](int block) { return undo_anchors(block); });
    if (steep_ != 0) add_steep_blocks(steps);
    first_gate = {sum_of_lanes<4>(first_gate.x), sum_of_lanes<4>(first_gate.y)};
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      const Fragment d_g = running_sum(steps[block], first_gate);
      WARPVET_UNROLLED (int at = 0; at < 8; ++at) gate(block, at) = check_.checked(d_g[at]);
      finish_block(block, inputs(block));
    }
  }

 private:
  /// Each factor of such a block is within 2^58 of one, which leaves bf16 and fp32 ample range. Sixteen gates of -5
  /// pass. float16 has not the range, so there every block is steep.
  static constexpr float kMostMildDecay = 116;

  /// Finds a block's anchors and operands. G takes the place of g, and `start` goes from the G before it to its last.
  WARPVET_DEVICE void anchor(int block, float2& start) {
    const Fragment own = Fragment::of([&](int at) { return bounded_log2(gate(block, at)); });
    const float2 before = start;
    const Fragment sums = running_sum(own, start) + own;
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) gate(block, at) = sums[at];
    const float widest = fmaxf(fabsf(start.x - before.x), fabsf(start.y - before.y));
    const bool is_mild = __all_sync(kAllLanes, widest <= kMostMildDecay) && is_bf16();
    steep_ |= is_mild ? 0 : 1 << block;
    const auto whole = [&](float2 end) {
      return float2{rintf(is_mild ? (before.x + start.x) / 2 : end.x),
                    rintf(is_mild ? (before.y + start.y) / 2 : end.y)};
    };
    late_anchors_[block] = whole(before);
    early_anchors_[block] = whole(start);
    const Inputs in = inputs(block);
    const Fragment factor = late(block, sums);
    queries_[block] = pack(in.q * factor);
    if constexpr (kErases) erasers_[block] = pack(in.e * factor);
    keys_[block] = pack(in.k * early(block, sums));
  }

  /// Takes the products with the states to the anchors, and gives this lane's share of the first token's dg.
  WARPVET_DEVICE float2 enter_states(float2 last, float2 overlap) {
    const float2 through = between(last, {});
    float2 first_gate{through.x * overlap.x, through.y * overlap.y};
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      const Fragment since = Fragment::by_row(between(late_anchors_[block], {}));
      dq_[block] *= columns(factors_.reading, block) * since;
      add_row_dots(first_gate, unpack(queries_[block]), dq_[block]);
      if constexpr (kErases) {
        de_[block] *= -columns(factors_.erasing, block) * since;
        add_row_dots(first_gate, unpack(erasers_[block]), de_[block]);
      }
      c_[block] *= columns(factors_.writing, block) * Fragment::by_row(between(last, early_anchors_[block]));
    }
    return first_gate;
  }

  /// An operand goes a block at a time, since the power of two for several blocks could underflow before it does.
  WARPVET_DEVICE void add_pairs_of_blocks() {
    WARPVET_UNROLLED (int earlier = 0; earlier < kBlocks; ++earlier) {
      Packed k = keys_[earlier];
      WARPVET_UNROLLED (int block = earlier; block < kBlocks; ++block) {
        if (block > earlier)
          k = k * shift(late_anchors_[block], (block == earlier + 1 ? early_anchors_ : late_anchors_)[block - 1]);
        const Packed own = block == earlier ? if_mild(block, k) : k;
        dq_[block] = multiply(own, load_right(m(), block, earlier), dq_[block]);
        if constexpr (kErases) de_[block] = multiply(own, load_right(n(), block, earlier), de_[block]);
      }
    }
    WARPVET_UNROLLED (int later = kBlocks - 1; later >= 0; --later) {
      Packed q = queries_[later], e = erasers_[later];
      WARPVET_UNROLLED (int block = later; block >= 0; --block) {
        if (block < later) {
          const Packed by =
              shift((block == later - 1 ? late_anchors_ : early_anchors_)[block + 1], early_anchors_[block]);
          q = q * by;
          e = e * by;
        }
        c_[block] =
            multiply(block == later ? if_mild(block, q) : q, load_right_transposed(m(), later, block), c_[block]);
        if constexpr (kErases)
          c_[block] =
              multiply(block == later ? if_mild(block, e) : e, load_right_transposed(n(), later, block), c_[block]);
      }
    }
  }

  /// Returns each token's step of dg.
  WARPVET_DEVICE Fragment undo_anchors(int block) {
    Fragment step = unpack(keys_[block]) * c_[block] - unpack(afresh(queries_[block])) * dq_[block];
    if constexpr (kErases) step -= unpack(afresh(erasers_[block])) * de_[block];
    const Fragment sums = gate_sums(block), factor = late(block, sums);
    dq_[block] *= factor;
    if constexpr (kErases) de_[block] *= factor;
    c_[block] *= early(block, sums);
    return step;
  }

  /// Unrolled, the levels would overflow the instruction cache. So the block in hand is always the first of its strip.
  WARPVET_DEVICE void add_steep_blocks(Strip<Fragment>& steps) {
#pragma unroll 1
    for (int block = 0; block < kBlocks; ++block) {
      if ((steep_ >> block & 1) != 0) add_levels(block, steps[0]);
      rotate(dq_);
      if constexpr (kErases) rotate(de_);
      rotate(c_);
      rotate(steps);
    }
  }

  WARPVET_DEVICE void add_levels(int block, Fragment& step) {
    WARPVET_UNROLLED (int level = 0; level < kLevels; ++level) {
      const Inputs in = inputs(block);
      const Fragment factor = to_middle(level, gate_sums(block));
      const auto for_rows = [&](Blocked tile) { return pairs_at(level, load_right(tile, block, block)); };
      const auto for_columns = [&](Blocked tile) { return pairs_at(level, load_right_transposed(tile, block, block)); };
      const Packed q = pack(in.q * factor), k = pack(in.k * factor);
      const Fragment dq = multiply(k, for_rows(m()));
      Fragment c = multiply(q, for_columns(m()));
      dq_[0] += factor * dq;
      step -= unpack(q) * dq;
      if constexpr (kErases) {
        const Packed e = pack(in.e * factor);
        const Fragment de = multiply(k, for_rows(n()));
        c = multiply(e, for_columns(n()), c);
        de_[0] += factor * de;
        step -= unpack(e) * de;
      }
      c_[0] += factor * c;
      step += unpack(k) * c;
    }
  }

  /// Each token's decay to or from the middle of its span at a level, which follows the last token of the early half.
  WARPVET_DEVICE static Fragment to_middle(int level, const Fragment& sums) {
    const int owner = level == 1 ? lane() & ~1 : (lane() & ~3) + (level == 2 ? 1 : 3);
    Fragment middle;
    WARPVET_UNROLLED (int at = 0; at < 8; at += 2) {
      const bool is_known = level == 3 && at >= 4;
      middle[at] = middle[at + 1] = level == 0 ? sums[at]
                                    : is_known ? middle[at % 4]
                                               : __shfl_sync(kAllLanes, sums[at + 1], owner);
    }
    return Fragment::of([&](int at) {
      const bool is_late = (Fragment::column(at) >> level & 1) != 0;
      return power_of_two(is_late ? sums[at] - middle[at] : middle[at] - sums[at]);
    });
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

  WARPVET_DEVICE Packed if_mild(int block, Packed operand) const {
    WARPVET_UNROLLED (int at = 0; at < 4; ++at) operand.word[at] = (steep_ >> block & 1) == 0 ? operand.word[at] : 0;
    return operand;
  }

  WARPVET_DEVICE float& gate(int block, int at) const {
    const u32 in_first_rows = tiles_.g.byte(Fragment::column(at % 2), 4 * (kBand * band_ + Fragment::row(at)));
    return shared<float>(in_first_rows + (kBand * block + at / 4 * 8) * 128);
  }

  WARPVET_DEVICE Fragment gate_sums(int block) const {
    return Fragment::of([&](int at) { return gate(block, at); });
  }

  /// The decay from an earlier G to a later one, for this lane's two rows.
  WARPVET_DEVICE static float2 between(float2 later, float2 earlier) {
    return {power_of_two(later.x - earlier.x), power_of_two(later.y - earlier.y)};
  }

  WARPVET_DEVICE static Packed shift(float2 later, float2 earlier) {
    return pack(Fragment::by_row(between(later, earlier)));
  }

  WARPVET_DEVICE static Fragment powers_of_two(const Fragment& exponents) {
    return Fragment::of([&](int at) { return power_of_two(exponents[at]); });
  }

  WARPVET_DEVICE static void rotate(Strip<Fragment>& strip) { strip = {{strip[1], strip[2], strip[3], strip[0]}}; }

  Strip<Packed> queries_{}, erasers_{}, keys_{};
  float2 late_anchors_[kBlocks] = {}, early_anchors_[kBlocks] = {};
  int steep_ = 0;  ///< A bit for each block.
};

}  // namespace warpvet::recurrence::chunked
