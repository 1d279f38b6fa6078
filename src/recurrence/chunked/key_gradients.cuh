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

#include "recurrence/chunked/decay.cuh"
#include "recurrence/chunked/writer.cuh"

namespace warpvet::recurrence::chunked {

/// S dO^T, S dY^T and dS' U^T, which become dq, de and c.
struct KeyGradients {
  Strip<Square> dq, de, c;
};

class KeyBand {
 public:
  WARPVET_DEVICE KeyBand(const Job& job, const Chunk& chunk, const Factors& factors, int band, KeyGradients& sums)
      : job_(job), chunk_(chunk), factors_(factors), band_(band), dq_(sums.dq), de_(sums.de), c_(sums.c) {}

  /// `overlap` is this lane's share of rowsum(S * dS'). Leaves dq and dk in dq and c, before l2norm's part, and this
  /// band's share in the TokenSums. Writes db and dg where they have channels.
  WARPVET_DEVICE void differentiate(float2 overlap, Writer& writer) {
    add_later_blocks();
    Square decay_so_far = Square::filled(1);
    Square first_gate{};
    Square gate_so_far{};
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      dq_[block] *= columns(factors_.reading, block);
      if constexpr (kErases) de_[block] *= -columns(factors_.erasing, block);
      const Square step = finish_block(block, decay_so_far, first_gate);
      if constexpr (kGate == Gate::scalar) store_column_sums(sums().gate_step[band_] + kBand * block, step);
      // de has been spent, and its registers keep dg.
      if constexpr (kGate == Gate::channel) de_[block] = running_sum(step, gate_so_far);
    }
    if constexpr (kErase == Erase::channel) writer.copy_band(tile(job_.places.b), band_, job_.d_in.b, chunk_);
    if constexpr (kGate == Gate::scalar) decay_so_far = Square::filled(factors_.decay[0]);
    const float upper = first_gate[0] + first_gate[1] + first_gate[4] + first_gate[5] + decay_so_far[0] * overlap.x;
    const float lower = first_gate[2] + first_gate[3] + first_gate[6] + first_gate[7] + decay_so_far[2] * overlap.y;
    if constexpr (kGate == Gate::channel) write_gates({sum_of_lanes<4>(upper), sum_of_lanes<4>(lower)}, writer);
    if constexpr (kGate == Gate::scalar) {
      const float sum = sum_of_lanes<32>(upper + lower);
      if (lane() == 0) sums().first_gate[band_] = sum;
    }
  }

 private:
  static constexpr bool kHasLevels = kGate == Gate::channel;

  /// One block's inputs.
  struct Inputs {
    Square q, k, b, e;
  };

  /// What the pairs within one block add.
  struct Inner {
    Square dq, de, c, step;
  };

  /// c gets the later blocks by Horner's rule, and lacks only the decay to the end of its own.
  WARPVET_DEVICE void add_later_blocks() {
    scale_columns(c_, factors_.writing);
    WARPVET_UNROLLED (int later = kBlocks - 1; later >= (kHasLevels ? 1 : 0); --later) {
      Inputs in = inputs(later);
      if constexpr (kHasLevels) {
        Decay<Tokens::as_columns> decay(gates(later));
        WARPVET_UNROLLED (int level = 0; level < kLevels; ++level) decay.widen(level);
        in.q *= decay.since;
        in.e *= decay.since;
        WARPVET_UNROLLED (int block = 0; block < later; ++block) c_[block] *= decay.total;
      }
      const Packed q = kHasLevels ? pack(in.q) : raw(job_.places.q, later);
      const Packed e = pack(in.e);
      WARPVET_UNROLLED (int block = 0; block < (kHasLevels ? later : later + 1); ++block) {
        c_[block] = multiply(q, load_transposed(m(), later, block), c_[block]);
        if constexpr (kErases) c_[block] = multiply(e, load_transposed(n(), later, block), c_[block]);
      }
    }
  }

  /// Returns each token's step of dg.
  WARPVET_DEVICE Square finish_block(int block, Square& decay_so_far, Square& first_gate) {
    const Inputs in = inputs(block);
    Square &dq = dq_[block], &de = de_[block], &c = c_[block];
    Square step;
    if constexpr (kHasLevels) {
      Decay<Tokens::as_columns> decay(gates(block));
      const Inner inner = sum_levels(block, in, decay);
      const Square q = unpack(pack(in.q * decay.since));
      const Square e = unpack(pack(in.e * decay.since));
      keys_[block] = pack(in.k * decay.until);
      totals_[block] = {decay.total[0], decay.total[2]};
      first_gate += decay_so_far * row_terms(q, e, dq, de);
      decay_so_far *= decay.total;
      add_earlier_blocks(block);
      step = inner.step + unpack(keys_[block]) * c - row_terms(q, e, dq, de);
      dq = dq * decay.since + inner.dq;
      if constexpr (kErases) de = de * decay.since + inner.de;
      c = c * decay.until + inner.c;
    } else {
      const Square e = unpack(pack(in.e));
      keys_[block] = raw(job_.places.k, block);
      first_gate += row_terms(in.q, e, dq, de);
      add_earlier_blocks(block);
      step = in.k * c - row_terms(in.q, e, dq, de);
    }
    if constexpr (kDecays) {
      const Square diagonal = columns(sums().diagonal, block);
      dq += diagonal * in.k;
      c += diagonal * in.q;
    }
    if constexpr (kErases) c += in.b * de;
    if constexpr (kErase == Erase::scalar) store_column_sums(sums().beta[band_] + kBand * block, in.k * de);
    if constexpr (kErase == Erase::channel) {
      __syncwarp();
      store_transposed(tile(job_.places.b), block, band_, pack(in.k * de));
    }
    if (job_.problem.normalises) {
      store_column_sums(sums().query_dot[band_] + kBand * block, in.q * dq);
      store_column_sums(sums().key_dot[band_] + kBand * block, in.k * c);
    }
    return step;
  }

  WARPVET_DEVICE void add_earlier_blocks(int block) {
    WARPVET_UNROLLED (int earlier = 0; earlier < (kHasLevels ? block : block + 1); ++earlier) {
      if constexpr (kHasLevels) {
        dq_[block] *= by_row(totals_[earlier]);
        if constexpr (kErases) de_[block] *= by_row(totals_[earlier]);
      }
      dq_[block] = multiply(keys_[earlier], load(m(), block, earlier), dq_[block]);
      if constexpr (kErases) de_[block] = multiply(keys_[earlier], load(n(), block, earlier), de_[block]);
    }
  }

  WARPVET_DEVICE Inner sum_levels(int block, const Inputs& in, Decay<Tokens::as_columns>& decay) const {
    const Packed m_rows = load(m(), block, block);
    const Packed m_columns = load_transposed(m(), block, block);
    const Packed n_rows = kErases ? load(n(), block, block) : Packed{};
    const Packed n_columns = kErases ? load_transposed(n(), block, block) : Packed{};
    Inner inner{};
    WARPVET_UNROLLED (int level = 0; level < kLevels; ++level) {
      const Square factor = decay.to_middle(level);
      const Packed q = pack(in.q * factor);
      const Packed k = pack(in.k * factor);
      const Square dq = multiply(k, pairs_at(level, m_rows));
      Square c = multiply(q, pairs_at(level, m_columns));
      inner.dq += factor * dq;
      inner.step -= unpack(q) * dq;
      if constexpr (kErases) {
        const Packed e = pack(in.e * factor);
        const Square de = multiply(k, pairs_at(level, n_rows));
        c = multiply(e, pairs_at(level, n_columns), c);
        inner.de += factor * de;
        inner.step -= unpack(e) * de;
      }
      inner.c += factor * c;
      inner.step += unpack(k) * c;
      decay.widen(level);
    }
    return inner;
  }

  /// The sum of the steps before each token.
  WARPVET_DEVICE static Square running_sum(const Square& step, Square& so_far) {
    Square before;
    WARPVET_UNROLLED (int at = 0; at < 8; at += 2) {
      const float2 lanes = sum_before_and_total<4>(step[at] + step[at + 1]);
      before[at] = so_far[at & 2] + lanes.x;
      before[at + 1] = before[at] + step[at];
      so_far[at & 2] += lanes.y;
    }
    return before;
  }

  WARPVET_DEVICE void write_gates(float2 first, Writer& writer) const {
    const Rows& rows = job_.d_in.g;
    float* corner =
        rows.at<float>(chunk_.batch, chunk_.first + Square::column(0), chunk_.head) + kBand * band_ + Square::row(0);
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      const Square d_g = de_[block] + by_row(first);
      WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
        const int further = kBand * block + at % 2 + at / 4 * 8;
        if (Square::column(0) + further < chunk_.rows)
          writer.store(corner + further * rows.token_stride + (at & 2) * 4, d_g[at]);
      }
    }
  }

  WARPVET_DEVICE Inputs inputs(int block) const {
    Inputs in{unpack(raw(job_.places.q, block)), unpack(raw(job_.places.k, block))};
    if constexpr (kErase == Erase::scalar) in.b = columns(factors_.beta, block);
    if constexpr (kErase == Erase::channel) in.b = unpack(raw(job_.places.b, block));
    in.e = in.b * in.k;
    return in;
  }

  WARPVET_DEVICE Square gates(int block) const {
    return Square::of([&](int at) {
      const u32 in_first_rows = tile(job_.places.g).byte(Square::column(at % 2), 4 * (kBand * band_ + Square::row(at)));
      return shared<float>(in_first_rows + (kBand * block + at / 4 * 8) * 128);
    });
  }

  WARPVET_DEVICE static Square row_terms(const Square& q, const Square& e, const Square& dq, const Square& de) {
    return kErases ? q * dq + e * de : q * dq;
  }
  WARPVET_DEVICE static Square by_row(float2 values) {
    return Square::of([&](int at) { return (at & 2) == 0 ? values.x : values.y; });
  }
  WARPVET_DEVICE static Swizzled tile(int place) { return tile_at<Swizzled>(place); }
  WARPVET_DEVICE Packed raw(int place, int block) const { return load_transposed(tile(place), block, band_); }
  WARPVET_DEVICE Blocked m() const { return tile_at<Blocked>(job_.places.pair_gradients); }
  WARPVET_DEVICE Blocked n() const { return m().slab(1); }
  WARPVET_DEVICE TokenSums& sums() const { return shared<TokenSums>(job_.places.token_sums); }

  const Job& job_;
  const Chunk& chunk_;
  const Factors& factors_;
  int band_;
  Strip<Square>&dq_, &de_, &c_;
  Strip<Packed> keys_;  ///< Decayed to the end of their block.
  float2 totals_[kBlocks];
};

}  // namespace warpvet::recurrence::chunked
