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

#include "recurrence/math/carried_beta.cuh"
#include "recurrence/math/finite.cuh"
#include "recurrence/math/lift.cuh"
#include "recurrence/math/tiles.cuh"

namespace warpvet::recurrence::chunked {

/// S dO^T, S dY^T and dS' U^T, which become dq, de and c.
struct KeyGradients {
  Strip<Fragment> dq, de, c;
};

/// Adds a slab of values' share of S dS'^T for a band of keys. The slabs hold S^T and dS'^T.
WARPVET_DEVICE void add_state_overlap(Fragment& product, Blocked state, Blocked d_state, int band) {
  if constexpr (!kDecays) return;
  const Strip<Packed> left = strip_of([&](int block) { return load_transposed(state, block, band); });
  const Strip<Packed> right = strip_of([&](int block) { return load_right_transposed(d_state, block, band); });
  WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) product = multiply(left[block], right[block], product);
}

/// A lane's share of the diagonal for its two rows. That of S dS'^T is rowsum(S * dS').
WARPVET_DEVICE float2 diagonal_shares(const Fragment& product) {
  const int gap = Fragment::row(0) - Fragment::column(0);
  return gap == 0 ? float2{product[0], product[6]} : gap == 1 ? float2{product[1], product[7]} : float2{};
}

/// What the bands of one part of K share, all in shared memory.
struct KeyBandTiles {
  Swizzled q, k, g, b;     ///< Their gradients take their places.
  Blocked pair_gradients;  ///< M, and then N.
  const Factors& factors;
  TokenSums& sums;
  int rows = kChunk;  ///< The chunk's tokens. Only a scalar gate needs them.
  /// Where dY may carry beta, the erasing factors without it.
  float* carried_erasing = nullptr;
};

/// What every kind of gate does with a band.
class KeyBand {
 public:
  WARPVET_DEVICE KeyBand(const KeyBandTiles& tiles, const Problem& problem, int band, KeyGradients& sums,
                         FiniteCheck& check)
      : tiles_(tiles),
        factors_(tiles.factors),
        normalises_(problem.normalises),
        widens_d_b_(!is_bf16() && problem.d_b_dtype == core::DType::bf16),
        band_(band),
        dq_(sums.dq),
        de_(sums.de),
        c_(sums.c),
        check_(check) {}

 protected:
  /// One block's inputs.
  struct Inputs {
    Fragment q, k, e;
  };

  WARPVET_DEVICE Inputs inputs(int block) const {
    Inputs in{unpack(raw(tiles_.q, block)), unpack(raw(tiles_.k, block))};
    if constexpr (kErases) in.e = erasing(block) * in.k;
    return in;
  }

  /// Adds the diagonal of M, makes dk of c, and leaves db and this band's shares of the sums over channels.
  WARPVET_DEVICE void finish_block(int block, const Inputs& in) {
    Fragment &dq = dq_[block], &de = de_[block], &c = c_[block];
    if constexpr (kDecays) {
      const Fragment diagonal = columns(sums().diagonal, block);
      dq += diagonal * in.k;
      c += diagonal * in.q;
    }
    if constexpr (kErases) c += erasing(block) * de;
    if constexpr (kErase == Erase::scalar) store_column_sums(sums().beta[band_] + kBand * block, in.k * de);
    if constexpr (kErase == Erase::channel) {
      __syncwarp();
      store_transposed(tiles_.b, block, band_, packed_d_b(in.k * de));
    }
    if (normalises_) {
      store_column_sums(sums().query_dot[band_] + kBand * block, in.q * dq);
      store_column_sums(sums().key_dot[band_] + kBand * block, in.k * c);
    }
  }

  /// A float16 image has no instruction that names bfloat16, so it rounds to that type by the bits.
  WARPVET_DEVICE Packed packed_d_b(const Fragment& d_b) {
    if (!widens_d_b_) return check_.checked(pack(d_b));
    const auto rounded = [&](int at) { return __float_as_uint(check_.checked(d_b[at])) + 0x8000; };
    Packed packed;
    WARPVET_UNROLLED (int at = 0; at < 4; ++at)
      packed.word[at] = __byte_perm(rounded(2 * at), rounded(2 * at + 1), 0x7632);
    return packed;
  }

  WARPVET_DEVICE Fragment erasing(int block) const {
    return kErase == Erase::scalar ? columns(factors_.beta, block) : unpack(raw(tiles_.b, block));
  }

  WARPVET_DEVICE Packed raw(Swizzled tile, int block) const { return load_transposed(tile, block, band_); }
  WARPVET_DEVICE Blocked m() const { return tiles_.pair_gradients; }
  WARPVET_DEVICE Blocked n() const { return m().slab(1); }
  WARPVET_DEVICE TokenSums& sums() const { return tiles_.sums; }

  const KeyBandTiles& tiles_;
  const Factors& factors_;
  bool normalises_, widens_d_b_;
  int band_;
  Strip<Fragment>&dq_, &de_, &c_;
  FiniteCheck& check_;
};

/// For a gate that has no channels, or none. M and N come lifted, and so are all the sums until a block is finished.
class ScalarKeyBand : KeyBand {
 public:
  using KeyBand::KeyBand;

  /// `overlap` is this lane's share of rowsum(S * dS'). Leaves dq and dk in dq and c, before l2norm's part, and this
  /// band's share in the TokenSums.
  WARPVET_DEVICE void differentiate(float2 overlap) {
    const Lift lift = Lift::of_pairs(factors_, tiles_.rows);
    add_later_tokens(lift);
    Strip<Packed> keys;
    float2 first_gate{};
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      Fragment &dq = dq_[block], &de = de_[block];
      const Inputs in = inputs(block);
      const Fragment e = unpack(pack(in.e));
      keys[block] = raw(tiles_.k, block);
      dq *= lift.raised(columns(factors_.reading, block));
      if constexpr (kErases)
        de *= -lift.raised(columns(may_carry_beta() ? tiles_.carried_erasing : factors_.erasing, block));
      add_row_dots(first_gate, in.q, dq);
      if constexpr (kErases) add_row_dots(first_gate, e, de);
      WARPVET_UNROLLED (int earlier = 0; earlier <= block; ++earlier) {
        dq = multiply(keys[earlier], load_right(m(), block, earlier), dq);
        if constexpr (kErases) de = multiply(keys[earlier], load_right(n(), block, earlier), de);
      }
      Fragment step = in.k * c_[block] - in.q * dq;
      if constexpr (kErases) step -= e * de;
      if constexpr (kDecays) store_column_sums(sums().gate_step[band_] + kBand * block, lift.lowered(step));
      dq = lift.lowered(dq), de = lift.lowered(de), c_[block] = lift.lowered(c_[block]);
      finish_block(block, in);
    }
    if constexpr (kDecays) {
      const float entering = lift.lowered(Fragment::filled(first_gate.x + first_gate.y))[0];
      const float sum = sum_of_lanes<32>(entering + factors_.decay[0] * (overlap.x + overlap.y));
      if (lane() == 0) sums().first_gate[band_] = sum;
    }
  }

 private:
  WARPVET_DEVICE void add_later_tokens(const Lift& lift) {
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block)
      c_[block] *= lift.raised(columns(factors_.writing, block));
    WARPVET_UNROLLED (int later = kBlocks - 1; later >= 0; --later) {
      const Packed q = raw(tiles_.q, later), e = pack(inputs(later).e);
      WARPVET_UNROLLED (int block = 0; block <= later; ++block) {
        c_[block] = multiply(q, load_right_transposed(m(), later, block), c_[block]);
        if constexpr (kErases) c_[block] = multiply(e, load_right_transposed(n(), later, block), c_[block]);
      }
    }
  }
};

}  // namespace warpvet::recurrence::chunked
