// For a gate on each channel: sum_d q_id k_jd D_ijd and sum_d e_id k_jd D_ijd, and the decayed tiles of the record.
//
// Each of four warps has a block of sixteen tokens i, and they go through the channels together, sixteen at a time.
// Within a block the pairs are taken a level at a time. An earlier block's keys come decayed to their block's end.
#pragma once

#include "recurrence/chunked/decay.cuh"
#include "recurrence/chunked/tiles.cuh"

namespace warpvet::recurrence::chunked {

struct PairSums {
  Strip<Square> reading;  ///< For A.
  Strip<Square> erasing;  ///< For L. A scalar beta is left out.
};

class ChannelPairs {
 public:
  WARPVET_DEVICE ChannelPairs(const Job& job, const Chunk& chunk, int band)
      : job_(job), record_(job.record_of(chunk)), band_(band) {}

  WARPVET_DEVICE PairSums sum() {
#pragma unroll 1
    for (int step = 0; step < job_.problem.key_size / kBand; ++step) add_channels(step);
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      sums_.reading[block] = choose(block == band_, own_reading_, sums_.reading[block]);
      sums_.erasing[block] = choose(block == band_, own_erasing_, sums_.erasing[block]);
    }
    return sums_;
  }

 private:
  WARPVET_DEVICE void add_channels(int step) {
    const Packed raw_q = load(tile_at<Swizzled>(job_.places.q), band_, step);
    const Packed raw_k = load(tile_at<Swizzled>(job_.places.k), band_, step);
    const Square q = unpack(raw_q);
    const Square k = unpack(raw_k);
    const Square e = kErase == Erase::channel ? k * unpack(load(tile_at<Swizzled>(job_.places.b), band_, step)) : k;
    const Square undecayed = multiply(raw_q, raw_k);
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
      if (Square::row(at) == Square::column(at)) own_reading_[at] += undecayed[at];
    }
    Decay<Tokens::as_rows> decay(gates(step));
    WARPVET_UNROLLED (int level = 0; level < kLevels; ++level) {
      const Square factor = decay.to_middle(level);
      const Packed keys = pack(k * factor);
      add_level(own_reading_, multiply(pack(q * factor), keys), level);
      if constexpr (kErases) add_level(own_erasing_, multiply(pack(e * factor), keys), level);
      decay.widen(level);
    }
    add_earlier_blocks(step, q * decay.since, e * decay.since, k * decay.until, decay.total);
  }

  WARPVET_DEVICE void add_earlier_blocks(int step, Square q, Square e, Square k, Square total) {
    // With two in turn, one barrier a step is enough.
    BlockExchange& exchange = (&shared<BlockExchange>(job_.places.exchange))[step % 2];
    reinterpret_cast<Packed&>(exchange.keys[band_][lane()]) = pack(k);
    store_first_row(exchange.decay[band_], total);
    sync_first(32 * kBlocks);
    WARPVET_UNROLLED (int block = kBlocks - 1; block >= 0; --block) {
      const Square across = Square::by_column(exchange.decay[block]);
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
    store_blocked(record_ + job_.record.reading, band_, step, pack(q));
    if constexpr (kErases) store_blocked(record_ + job_.record.erasing, band_, step, pack(e));
    store_blocked(record_ + job_.record.writing, band_, step, pack(k));
    if (band_ == 0) store_first_row(reinterpret_cast<Factors*>(record_)->decay + kBand * step, total);
  }

  WARPVET_DEVICE Square gates(int step) const {
    const auto tile = tile_at<Swizzled>(job_.places.g);
    Square g;
    WARPVET_UNROLLED (int at = 0; at < 8; at += 2) {
      const auto pair =
          shared<float2>(tile.byte(kBand * band_ + Square::row(at), 4 * (kBand * step + Square::column(at))));
      g[at] = pair.x;
      g[at + 1] = pair.y;
    }
    return g;
  }

  WARPVET_DEVICE static void add_level(Square& sum, const Square& product, int level) {
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
      if (meets_at(level, at)) sum[at] += product[at];
    }
  }

  WARPVET_DEVICE static void store_first_row(float* to, const Square& square) {
    if (Square::row(0) != 0) return;
    reinterpret_cast<float2&>(to[Square::column(0)]) = {square[0], square[1]};
    reinterpret_cast<float2&>(to[Square::column(4)]) = {square[4], square[5]};
  }

  const Job& job_;
  char* record_;
  int band_;
  PairSums sums_{};
  Square own_reading_{};
  Square own_erasing_{};
};

}  // namespace warpvet::recurrence::chunked
