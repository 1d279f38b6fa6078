// The gradients of q, k, b and g, from the products with the states. A warp has a band of key channels as rows.
//
//   dq = E * (dO S^T) + sum_j M_ij k_j D_ij                    M = lower(dO U^T)
//   de = -E * (dY S^T) + sum_j N_ij k_j D_ij                   N = -strictlower(dY U^T)
//   c  = R * (U dS'^T) + sum_i (M_ij q_i + N_ij e_i) D_ij      dk = c + b * de      db = k * de
//   dg_0 = E_last * rowsum(S * dS') + the states' share of sum_i (q * dq + e * de)
//   dg_(t+1) = dg_t + (k * c - q * dq - e * de)_t
//
// The norms, the scale and a scalar gate are in M, N and the Factors, so q and k stand here as they came. Every pair
// (i, j) enters dg at j and leaves it at i, and both times with the same rounded operands, so that it cancels. The
// diagonal of M and the last token's step never enter: under strong decay they would drown all the rest.
#pragma once

#include "recurrence/math/decay.cuh"
#include "recurrence/math/finite.cuh"
#include "recurrence/math/tiles.cuh"

namespace warpvet::recurrence::chunked {

/// S dO^T, S dY^T and dS' U^T, which become dq, de and c.
struct KeyGradients {
  Strip<Fragment> dq, de, c;
};

/// Adds a slab of values' share of S dS'^T for a band of keys. The slabs hold S^T and dS'^T.
WARPVET_DEVICE void add_state_overlap(Fragment& product, Blocked state, Blocked d_state, int band) {
  if constexpr (!kDecays) return;
  const auto band_of = [&](Blocked tile) {
    return strip_of([&](int block) { return load_transposed(tile, block, band); });
  };
  const Strip<Packed> left = band_of(state), right = band_of(d_state);
  WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) product = multiply(left[block], right[block], product);
}

/// A lane's share of the diagonal for its two rows. That of S dS'^T is rowsum(S * dS').
WARPVET_DEVICE float2 diagonal_shares(const Fragment& product) {
  const int gap = Fragment::row(0) - Fragment::column(0);
  return gap == 0 ? float2{product[0], product[6]} : gap == 1 ? float2{product[1], product[7]} : float2{};
}

/// What the bands share, all in shared memory.
struct KeyBandTiles {
  const KeySide<kPartSlabs>& inputs;
  Blocked pair_gradients;  ///< M, and then N.
  const Factors& factors;
  TokenSums& sums;
};

class KeyBand {
 public:
  WARPVET_DEVICE KeyBand(const KeyBandTiles& tiles, bool normalises, int band, KeyGradients& sums, FiniteCheck& check)
      : tiles_(tiles),
        factors_(tiles.factors),
        normalises_(normalises),
        band_(band),
        dq_(sums.dq),
        de_(sums.de),
        c_(sums.c),
        check_(check) {}

  /// `overlap` is this lane's share of rowsum(S * dS'). Leaves dq and dk in dq and c, before l2norm's part, and this
  /// band's share in the TokenSums. Where b and g have channels, their gradients take their places.
  WARPVET_DEVICE void differentiate(float2 overlap) {
    add_later_blocks();
    float2 decay_so_far{1, 1};
    float2 first_gate{};
    float2 gate_so_far{};
    // Unrolled, the levels would overflow the instruction cache. So the block in hand is always the first of its strip.
#pragma unroll(kHasLevels ? 1 : kBlocks)
    for (int block = 0; block < kBlocks; ++block) {
      dq_[0] *= columns(factors_.reading, block);
      if constexpr (kErases) de_[0] *= -columns(factors_.erasing, block);
      const Fragment step = finish_block(block, decay_so_far, first_gate);
      if constexpr (kGate == Gate::scalar) store_column_sums(sums().gate_step[band_] + kBand * block, step);
      // de has been spent, and its registers keep dg.
      if constexpr (kGate == Gate::channel) de_[0] = running_sum(step, gate_so_far);
      rotate(dq_);
      rotate(de_);
      rotate(c_);
    }
    if constexpr (kGate == Gate::scalar) decay_so_far = {factors_.decay[0], factors_.decay[0]};
    const float upper = first_gate.x + decay_so_far.x * overlap.x;
    const float lower = first_gate.y + decay_so_far.y * overlap.y;
    if constexpr (kGate == Gate::channel) write_gates({sum_of_lanes<4>(upper), sum_of_lanes<4>(lower)});
    if constexpr (kGate == Gate::scalar) {
      const float sum = sum_of_lanes<32>(upper + lower);
      if (lane() == 0) sums().first_gate[band_] = sum;
    }
  }

 private:
  static constexpr bool kHasLevels = kGate == Gate::channel;

  /// One block's inputs.
  struct Inputs {
    Fragment q, k, e;
  };

  /// c gets the later blocks by Horner's rule, and lacks only the decay to the end of its own.
  WARPVET_DEVICE void add_later_blocks() {
    scale_columns(c_, factors_.writing);
    WARPVET_UNROLLED (int later = kBlocks - 1; later >= (kHasLevels ? 1 : 0); --later) {
      Inputs in = inputs(later);
      if constexpr (kHasLevels) {
        const auto decay = Decay<Tokens::as_columns>(gates(later)).over_block();
        in.q *= decay.since;
        in.e *= decay.since;
        WARPVET_UNROLLED (int block = 0; block < later; ++block) c_[block] *= decay.total;
      }
      const Packed q = kHasLevels ? pack(in.q) : raw(view(tiles_.inputs.q), later);
      const Packed e = pack(in.e);
      WARPVET_UNROLLED (int block = 0; block < (kHasLevels ? later : later + 1); ++block) {
        c_[block] = multiply(q, load_transposed(m(), later, block), c_[block]);
        if constexpr (kErases) c_[block] = multiply(e, load_transposed(n(), later, block), c_[block]);
      }
    }
  }

  /// Returns each token's step of dg.
  WARPVET_DEVICE Fragment finish_block(int block, float2& decay_so_far, float2& first_gate) {
    const Inputs in = inputs(block);
    Fragment &dq = dq_[0], &de = de_[0], &c = c_[0];
    Fragment step;
    if constexpr (kHasLevels) {
      const auto decay = Decay<Tokens::as_columns>(gates(block)).over_block();
      const Fragment q = unpack(pack(in.q * decay.since));
      const Fragment e = unpack(pack(in.e * decay.since));
      const Packed keys = pack(in.k * decay.until);
      const float2 total{decay.total[0], decay.total[2]};
      remember(block, keys, total);
      const float2 entering = row_terms(q, e, dq, de);
      first_gate = {first_gate.x + decay_so_far.x * entering.x, first_gate.y + decay_so_far.y * entering.y};
      decay_so_far = {decay_so_far.x * total.x, decay_so_far.y * total.y};
      add_earlier_blocks(block);
      step = unpack(keys) * c - q * dq;
      if constexpr (kErases) step -= e * de;
      dq *= decay.since;
      if constexpr (kErases) de *= decay.since;
      c *= decay.until;
      add_own_block(block, in, decay, step);
    } else {
      const Fragment e = unpack(pack(in.e));
      remember(block, raw(view(tiles_.inputs.k), block), {});
      const float2 entering = row_terms(in.q, e, dq, de);
      first_gate = {first_gate.x + entering.x, first_gate.y + entering.y};
      add_earlier_blocks(block);
      step = in.k * c - in.q * dq;
      if constexpr (kErases) step -= e * de;
    }
    if constexpr (kDecays) {
      const Fragment diagonal = columns(sums().diagonal, block);
      dq += diagonal * in.k;
      c += diagonal * in.q;
    }
    if constexpr (kErases) c += erasing(block) * de;
    if constexpr (kErase == Erase::scalar) store_column_sums(sums().beta[band_] + kBand * block, in.k * de);
    if constexpr (kErase == Erase::channel) {
      __syncwarp();
      store_transposed(view(tiles_.inputs.b), block, band_, check_.checked(pack(in.k * de)));
    }
    if (normalises_) {
      store_column_sums(sums().query_dot[band_] + kBand * block, in.q * dq);
      store_column_sums(sums().key_dot[band_] + kBand * block, in.k * c);
    }
    return step;
  }

  WARPVET_DEVICE void remember(int block, const Packed& keys, float2 total) {
    WARPVET_UNROLLED (int at = 0; at < kBlocks; ++at) {
      if (at != block) continue;
      keys_[at] = keys;
      totals_[at] = total;
    }
  }

  WARPVET_DEVICE void add_earlier_blocks(int block) {
    WARPVET_UNROLLED (int earlier = 0; earlier < (kHasLevels ? kBlocks - 1 : kBlocks); ++earlier) {
      if (earlier >= (kHasLevels ? block : block + 1)) break;
      if constexpr (kHasLevels) {
        dq_[0] *= by_row(totals_[earlier]);
        if constexpr (kErases) de_[0] *= by_row(totals_[earlier]);
      }
      dq_[0] = multiply(keys_[earlier], load(m(), block, earlier), dq_[0]);
      if constexpr (kErases) de_[0] = multiply(keys_[earlier], load(n(), block, earlier), de_[0]);
    }
  }

  /// M and N within a block, as the right operands that sum over j and over i.
  struct OwnPairs {
    Packed m_rows, m_columns, n_rows, n_columns;

    WARPVET_DEVICE OwnPairs at(int level) const {
      return {pairs_at(level, m_rows), pairs_at(level, m_columns), pairs_at(level, n_rows), pairs_at(level, n_columns)};
    }
  };

  /// The pairs within the block. Where it decays little, one split of the decay at its middle serves them all.
  WARPVET_DEVICE void add_own_block(int block, const Inputs& in, const Decay<Tokens::as_columns>& whole,
                                    Fragment& step) {
    // Each factor is then within 2^58 of one, which leaves bf16 and fp32 ample range. Sixteen gates of -5 pass.
    constexpr float kLeastDecay = 0x1p-116F;
    const OwnPairs pairs{load(m(), block, block), load_transposed(m(), block, block),
                         kErases ? load(n(), block, block) : Packed{},
                         kErases ? load_transposed(n(), block, block) : Packed{}};
    const float2 total{whole.total[0], whole.total[2]};
    if (kDType == core::DType::bf16 && __all_sync(kAllLanes, fminf(total.x, total.y) >= kLeastDecay)) {
      const Fragment back_to_middle = by_row({rsqrtf(total.x), rsqrtf(total.y)});
      return add_pairs(pairs, in, whole.since * back_to_middle, whole.until * back_to_middle, step);
    }
    Decay<Tokens::as_columns> decay(gates(block));
    WARPVET_UNROLLED (int level = 0; level < kLevels; ++level) {
      const Fragment factor = decay.to_middle(level);
      add_pairs(pairs.at(level), in, factor, factor, step);
      if (level < kLevels - 1) decay.widen(level);
    }
  }

  /// Those whose D_ij is late_i * early_j.
  WARPVET_DEVICE void add_pairs(const OwnPairs& pairs, const Inputs& in, const Fragment& late, const Fragment& early,
                                Fragment& step) {
    const Packed q = pack(in.q * late);
    const Packed k = pack(in.k * early);
    const Fragment dq = multiply(k, pairs.m_rows);
    Fragment c = multiply(q, pairs.m_columns);
    dq_[0] += late * dq;
    step -= unpack(q) * dq;
    if constexpr (kErases) {
      const Packed e = pack(in.e * late);
      const Fragment de = multiply(k, pairs.n_rows);
      c = multiply(e, pairs.n_columns, c);
      de_[0] += late * de;
      step -= unpack(e) * de;
    }
    c_[0] += early * c;
    step += unpack(k) * c;
  }

  /// The sum of the steps before each token.
  WARPVET_DEVICE static Fragment running_sum(const Fragment& step, float2& so_far) {
    Fragment before;
    WARPVET_UNROLLED (int at = 0; at < 8; at += 2) {
      float& in_row = (at & 2) == 0 ? so_far.x : so_far.y;
      const float2 lanes = sum_before_and_total<4>(step[at] + step[at + 1]);
      before[at] = in_row + lanes.x;
      before[at + 1] = before[at] + step[at];
      in_row += lanes.y;
    }
    return before;
  }

  WARPVET_DEVICE void write_gates(float2 first) const {
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      const Fragment d_g = de_[block] + by_row(first);
      WARPVET_UNROLLED (int at = 0; at < 8; ++at) gate(block, at) = check_.checked(d_g[at]);
    }
  }

  WARPVET_DEVICE Inputs inputs(int block) const {
    Inputs in{unpack(raw(view(tiles_.inputs.q), block)), unpack(raw(view(tiles_.inputs.k), block))};
    if constexpr (kErases) in.e = erasing(block) * in.k;
    return in;
  }

  WARPVET_DEVICE Fragment erasing(int block) const {
    return kErase == Erase::scalar ? columns(factors_.beta, block) : unpack(raw(view(tiles_.inputs.b), block));
  }

  WARPVET_DEVICE float& gate(int block, int at) const {
    const u32 in_first_rows =
        view(tiles_.inputs.g).byte(Fragment::column(at % 2), 4 * (kBand * band_ + Fragment::row(at)));
    return shared<float>(in_first_rows + (kBand * block + at / 4 * 8) * 128);
  }

  WARPVET_DEVICE Fragment gates(int block) const {
    return Fragment::of([&](int at) { return gate(block, at); });
  }

  /// This lane's share of the rows' sums of q * dq + e * de.
  WARPVET_DEVICE static float2 row_terms(const Fragment& q, const Fragment& e, const Fragment& dq, const Fragment& de) {
    float2 shares{};
    add_row_dots(shares, q, dq);
    if constexpr (kErases) add_row_dots(shares, e, de);
    return shares;
  }

  WARPVET_DEVICE static void rotate(Strip<Fragment>& strip) { strip = {{strip[1], strip[2], strip[3], strip[0]}}; }
  WARPVET_DEVICE static Fragment by_row(float2 values) {
    return Fragment::of([&](int at) { return (at & 2) == 0 ? values.x : values.y; });
  }
  WARPVET_DEVICE Packed raw(Swizzled tile, int block) const { return load_transposed(tile, block, band_); }
  WARPVET_DEVICE Blocked m() const { return tiles_.pair_gradients; }
  WARPVET_DEVICE Blocked n() const { return m().slab(1); }
  WARPVET_DEVICE TokenSums& sums() const { return tiles_.sums; }

  const KeyBandTiles& tiles_;
  const Factors& factors_;
  bool normalises_;
  int band_;
  Strip<Fragment>&dq_, &de_, &c_;
  FiniteCheck& check_;
  Strip<Packed> keys_{};  ///< Decayed to the end of their block.
  float2 totals_[kBlocks] = {};
};

}  // namespace warpvet::recurrence::chunked
