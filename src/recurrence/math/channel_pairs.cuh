// For a gate on each channel: sum_d q_id k_jd D_ijd and sum_d e_id k_jd D_ijd, and the decayed tiles of the record.
//
// Each of four warps has a block of sixteen tokens i, and they go through the channels together, sixteen at a time.
// An earlier block's keys come decayed to their block's end. Within a block, a row that has decayed little takes keys
// with their decay since the block's start undone, in one product. Any other takes its pairs a level at a time.
#pragma once

#include "recurrence/math/decay.cuh"
#include "recurrence/math/pairs.cuh"
#include "recurrence/math/tiles.cuh"

namespace warpvet::recurrence::chunked {

struct PairSums {
  LowerBand reading;  ///< For A.
  LowerBand erasing;  ///< For L. A scalar beta is left out.
};

/// The same, as a product over the whole chunk gives them.
struct PairStrips {
  Strip<Fragment> reading, erasing;

  WARPVET_DEVICE PairSums lower(int band) const { return {LowerBand::of(reading, band), LowerBand::of(erasing, band)}; }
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
  WARPVET_DEVICE ChannelPairs(BlockExchange* exchanges, int band) : exchanges_(exchanges), band_(band) {}

  /// Whole slabs of channels.
  WARPVET_DEVICE ChannelPairs& add(const DecayedTiles& tiles, int channels) {
    tiles_ = tiles;
#pragma unroll 1
    for (int step = 0; step < channels / kBand; ++step) add_channels(step);
    return *this;
  }

  WARPVET_DEVICE const PairSums& sums() const { return sums_; }

 private:
  struct Raw {
    Packed q, k, b;

    WARPVET_DEVICE Fragment e() const { return kErase == Erase::channel ? unpack(k) * unpack(b) : unpack(k); }
  };

  /// Whether each of a lane's two rows has decayed little since the start of its block, in all of sixteen channels. A
  /// later gate has no say in it. float16 has not the range, so there none has.
  struct MildRows {
    static constexpr float kLeastDecay = 0x1p-80F;
    u32 lanes[2] = {};

    WARPVET_DEVICE explicit MildRows(const Fragment& since) {
      WARPVET_UNROLLED (int row = 0; row < 2; ++row) {
        const int at = 2 * row;
        const float least = fminf(fminf(since[at], since[at + 1]), fminf(since[at + 4], since[at + 5]));
        if (is_bf16()) lanes[row] = __ballot_sync(kAllLanes, least >= kLeastDecay);
      }
    }

    WARPVET_DEVICE bool are_all() const { return (lanes[0] & lanes[1]) == kAllLanes; }
    WARPVET_DEVICE bool has(int row) const { return (~lanes[row] >> (lane() & ~3) & 0xF) == 0; }

    WARPVET_DEVICE Packed keep(Packed packed) const {
      WARPVET_UNROLLED (int at = 0; at < 4; ++at) packed.word[at] = has(at % 2) ? packed.word[at] : 0;
      return packed;
    }
  };

  WARPVET_DEVICE void add_channels(int step) {
    Raw raw{load(tiles_.q, band_, step), load(tiles_.k, band_, step),
            kErase == Erase::channel ? load(tiles_.b, band_, step) : Packed{}};
    const Fragment q = unpack(raw.q), k = unpack(raw.k), e = raw.e();
    const auto decay = Decay(gates(step)).over_block();
    const MildRows mild(decay.since);
    if (is_bf16()) {
      const Packed keys =
          pack(Fragment::of([&](int at) { return k[at] * reciprocal(fmaxf(decay.since[at], MildRows::kLeastDecay)); }));
      // A token's pair with itself has no decay, and is much of o under strong gates. So it takes q and k as they came.
      const Fragment undecayed = multiply(raw.q, raw.k, sums_.reading.own);
      const Fragment decayed = multiply(mild.keep(pack(q * decay.since)), keys, sums_.reading.own);
      sums_.reading.own =
          Fragment::of([&](int at) { return Fragment::is_on_diagonal(at) ? undecayed[at] : decayed[at]; });
      if constexpr (kErases) sums_.erasing.own = multiply(mild.keep(pack(e * decay.since)), keys, sums_.erasing.own);
    }
    add_earlier_blocks(step, q * decay.since, e * decay.since, k * decay.until, decay.total);
    if (!mild.are_all()) add_levels(step, raw, mild);
  }

  /// For the other rows.
  WARPVET_DEVICE void add_levels(int step, Raw raw, MildRows mild) {
    raw = {afresh(raw.q), afresh(raw.k), raw.b};
    const Fragment q = unpack(raw.q), k = unpack(raw.k), e = raw.e();
    const auto add = [&](Fragment& sum, const Fragment& product, auto is_wanted) {
      WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
        // Elements 4 and 5 lie above the diagonal in every lane, so they need no registers.
        if (at / 2 != 2 && is_wanted(at) && !mild.has(at / 2 % 2)) sum[at] += product[at];
      }
    };
    if (!is_bf16()) add(sums_.reading.own, multiply(raw.q, raw.k), Fragment::is_on_diagonal);
    Decay decay(gates(step));
    WARPVET_UNROLLED (int level = 0; level < kLevels; ++level) {
      const auto meets = [&](int at) { return meets_at(level, at); };
      const Fragment factor = decay.to_middle(level);
      const Packed keys = pack(k * factor);
      add(sums_.reading.own, multiply(pack(q * factor), keys), meets);
      if constexpr (kErases) add(sums_.erasing.own, multiply(pack(e * factor), keys), meets);
      if (level < kLevels - 1) decay.widen(level);
    }
  }

  WARPVET_DEVICE void add_earlier_blocks(int step, Fragment q, Fragment e, Fragment k, const Fragment& total) {
    // With two in turn, one barrier a step is enough.
    BlockExchange& exchange = exchanges_[step % 2];
    reinterpret_cast<Packed&>(exchange.keys[band_][lane()]) = pack(k);
    store_first_row(exchange.decay[band_], total);
    sync(Barrier::helpers, kWarpgroup);
    WARPVET_UNROLLED (int block = kBlocks - 1; block >= 0; --block) {
      const Fragment across = Fragment::by_column(exchange.decay[block]);
      if (block > band_) {
        k *= across;
      } else if (block < band_ && block < kBlocks - 1) {
        const Packed keys = reinterpret_cast<const Packed&>(exchange.keys[block][lane()]);
        sums_.reading.earlier[block] = multiply(pack(q), keys, sums_.reading.earlier[block]);
        if constexpr (kErases) sums_.erasing.earlier[block] = multiply(pack(e), keys, sums_.erasing.earlier[block]);
        q *= across;
        e *= across;
      }
    }
    store(tiles_.q, band_, step, pack(q));
    if constexpr (kErases) store(tiles_.b, band_, step, pack(e));
    store(tiles_.k, band_, step, pack(k));
    if (const int channel = thread_in_warpgroup(); channel < kBand) {
      float through = exchange.decay[0][channel];
      WARPVET_UNROLLED (int block = kBlocks - 1; block > 0; --block) through *= exchange.decay[block][channel];
      tiles_.decay[kBand * step + channel] = through;
    }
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

  WARPVET_DEVICE static void store_first_row(float* to, const Fragment& fragment) {
    if (Fragment::row(0) != 0) return;
    reinterpret_cast<float2&>(to[Fragment::column(0)]) = {fragment[0], fragment[1]};
    reinterpret_cast<float2&>(to[Fragment::column(4)]) = {fragment[4], fragment[5]};
  }

  DecayedTiles tiles_{};
  BlockExchange* exchanges_;
  int band_;
  PairSums sums_{};
};

}  // namespace warpvet::recurrence::chunked
