// For a gate on each channel: sum_d q_id k_jd D_ijd and sum_d e_id k_jd D_ijd, and the decayed tiles of the record.
//
// Each of four warps has a block of sixteen tokens i, and they go through the channels together, sixteen at a time.
// Within a block the pairs are taken a level at a time. An earlier block's keys come decayed to their block's end.
#pragma once

#include "recurrence/math/decay.cuh"
#include "recurrence/math/tiles.cuh"

namespace warpvet::recurrence::chunked {

struct PairSums {
  Strip<Fragment> reading;  ///< For A.
  Strip<Fragment> erasing;  ///< For L. A scalar beta is left out.
};

/// In shared memory. q, k and b give way to the record's reading, writing and erasing tiles. Where there is no b, its
/// place is only room for the last.
struct DecayedTiles {
  Swizzled q, k, b, g;
  float* decay;  ///< E_last, in any memory.
};

/// No tile is written before its first barrier.
class ChannelPairs {
 public:
  WARPVET_DEVICE ChannelPairs(const DecayedTiles& tiles, BlockExchange* exchanges, int band)
      : tiles_(tiles), exchanges_(exchanges), band_(band) {}

  WARPVET_DEVICE PairSums sum() {
#pragma unroll 1
    for (int step = 0; step < kKeys / kBand; ++step) add_channels(step);
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      sums_.reading[block] = choose(block == band_, own_reading_, sums_.reading[block]);
      sums_.erasing[block] = choose(block == band_, own_erasing_, sums_.erasing[block]);
    }
    return sums_;
  }

 private:
  WARPVET_DEVICE void add_channels(int step) {
    const Packed raw_q = load(tiles_.q, band_, step);
    const Packed raw_k = load(tiles_.k, band_, step);
    const Fragment q = unpack(raw_q);
    const Fragment k = unpack(raw_k);
    const Fragment e = kErase == Erase::channel ? k * unpack(load(tiles_.b, band_, step)) : k;
    const Fragment undecayed = multiply(raw_q, raw_k);
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
      if (Fragment::row(at) == Fragment::column(at)) own_reading_[at] += undecayed[at];
    }
    Decay<Tokens::as_rows> decay(gates(step));
    WARPVET_UNROLLED (int level = 0; level < kLevels; ++level) {
      const Fragment factor = decay.to_middle(level);
      const Packed keys = pack(k * factor);
      add_level(own_reading_, multiply(pack(q * factor), keys), level);
      if constexpr (kErases) add_level(own_erasing_, multiply(pack(e * factor), keys), level);
      decay.widen(level);
    }
    add_earlier_blocks(step, q * decay.since, e * decay.since, k * decay.until, decay.total);
  }

  WARPVET_DEVICE void add_earlier_blocks(int step, Fragment q, Fragment e, Fragment k, Fragment total) {
    // With two in turn, one barrier a step is enough.
    BlockExchange& exchange = exchanges_[step % 2];
    reinterpret_cast<Packed&>(exchange.keys[band_][lane()]) = pack(k);
    store_first_row(exchange.decay[band_], total);
    sync(Barrier::helpers, kWarpgroup);
    WARPVET_UNROLLED (int block = kBlocks - 1; block >= 0; --block) {
      const Fragment across = Fragment::by_column(exchange.decay[block]);
      if (block > band_) {
        k *= across;
        total *= across;
      } else if (block < band_ && block < kBlocks - 1) {
        const Packed keys = reinterpret_cast<const Packed&>(exchange.keys[block][lane()]);
        sums_.reading[block] = multiply(pack(q), keys, sums_.reading[block]);
        if constexpr (kErases) sums_.erasing[block] = multiply(pack(e), keys, sums_.erasing[block]);
        q *= across;
        e *= across;
      }
    }
    store(tiles_.q, band_, step, pack(q));
    if constexpr (kErases) store(tiles_.b, band_, step, pack(e));
    store(tiles_.k, band_, step, pack(k));
    if (band_ == 0) store_first_row(tiles_.decay + kBand * step, total);
  }

  WARPVET_DEVICE Fragment gates(int step) const {
    Fragment g;
    WARPVET_UNROLLED (int at = 0; at < 8; at += 2) {
      const auto pair =
          shared<float2>(tiles_.g.byte(kBand * band_ + Fragment::row(at), 4 * (kBand * step + Fragment::column(at))));
      g[at] = pair.x;
      g[at + 1] = pair.y;
    }
    return g;
  }

  WARPVET_DEVICE static void add_level(Fragment& sum, const Fragment& product, int level) {
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
      if (meets_at(level, at)) sum[at] += product[at];
    }
  }

  WARPVET_DEVICE static void store_first_row(float* to, const Fragment& fragment) {
    if (Fragment::row(0) != 0) return;
    reinterpret_cast<float2&>(to[Fragment::column(0)]) = {fragment[0], fragment[1]};
    reinterpret_cast<float2&>(to[Fragment::column(4)]) = {fragment[4], fragment[5]};
  }

  const DecayedTiles& tiles_;
  BlockExchange* exchanges_;
  int band_;
  PairSums sums_{};
  Fragment own_reading_{};
  Fragment own_erasing_{};
};

}  // namespace warpvet::recurrence::chunked
