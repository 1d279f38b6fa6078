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

  WARPVET_DEVICE PairSums sums() const {
    const Fragment diagonal = Fragment::by_row(float2{sum_of_lanes<4>(diagonal_.x), sum_of_lanes<4>(diagonal_.y)});
    PairSums all = sums_;
    all.reading.own =
        Fragment::of([&](int at) { return Fragment::is_on_diagonal(at) ? diagonal[at] : sums_.reading.own[at]; });
    return all;
  }

 private:
  struct Channels {
    Fragment q, k, e;
  };

  /// q and e since the block's start, and k until its end.
  struct Decayed : Channels {
    Fragment total;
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
    const auto [q, k, e] = rows(step);
    const auto decay = Decay(gates(step)).over_block();
    // A token's pair with itself has no decay, and is much of o under strong gates. So it takes q and k as they came.
    add_row_dots(diagonal_, q, k);
    const MildRows mild(decay.since);
    const Fragment undone =
        Fragment::of([&](int at) { return k[at] * reciprocal(fmaxf(decay.since[at], MildRows::kLeastDecay)); });
    Decayed decayed{{q * decay.since, undone * decay.total, e * decay.since}, decay.total};
    if (is_bf16()) {
      sums_.reading.own = multiply(mild.keep(pack(decayed.q)), pack(undone), sums_.reading.own);
      if constexpr (kErases) sums_.erasing.own = multiply(mild.keep(pack(decayed.e)), pack(undone), sums_.erasing.own);
    }
    if (!mild.are_all()) decayed = add_levels(step, mild);
    add_earlier_blocks(step, decayed);
  }

  /// For the other rows. Their keys' decay cannot be undone.
  WARPVET_DEVICE Decayed add_levels(int step, MildRows mild) {
    const auto [q, k, e] = rows(step);
    const auto add = [&](Fragment& sum, int level, const Fragment& product) {
      WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
        // Elements 4 and 5 lie above the diagonal in every lane, so they need no registers.
        if (at / 2 != 2 && meets_at(level, at) && !mild.has(at / 2 % 2)) sum[at] += product[at];
      }
    };
    Decay decay(gates(step));
    const auto add_level = [&](int level) {
      const Fragment factor = decay.to_middle(level);
      const Packed keys = pack(k * factor);
      add(sums_.reading.own, level, multiply(pack(q * factor), keys));
      if constexpr (kErases) add(sums_.erasing.own, level, multiply(pack(e * factor), keys));
      decay.widen(level);
    };
    // Unrolled, the levels would overlap and spill. The last is apart, since it lies in other elements.
#pragma unroll 1
    for (int level = 0; level < kLevels - 1; ++level) add_level(level);
    add_level(kLevels - 1);
    return {{q * decay.since, k * decay.until, e * decay.since}, decay.total};
  }

  WARPVET_DEVICE void add_earlier_blocks(int step, Decayed decayed) {
    Fragment &q = decayed.q, &k = decayed.k, &e = decayed.e, &total = decayed.total;
    // With two in turn, one barrier a step is enough.
    BlockExchange& exchange = exchanges_[step % 2];
    reinterpret_cast<Packed&>(exchange.keys[band_][lane()]) = swap_middle(pack(k));
    if (Fragment::row(0) == 0)
      reinterpret_cast<float4&>(exchange.decay[band_][lane()]) = {total[0], total[1], total[4], total[5]};
    sync(Barrier::helpers, kWarpgroup);
    const auto across = [&](int block) {
      const float4 four = reinterpret_cast<const float4&>(exchange.decay[block][lane() % 4]);
      return Fragment{{four.x, four.y, four.x, four.y, four.z, four.w, four.z, four.w}};
    };
    branch_on_band(band_, [&](int band) {
      Fragment later = Fragment::filled(1);
      WARPVET_UNROLLED (int block = kBlocks - 1; block > band; --block) later *= across(block);
      store(tiles_.k, band_, step, pack(k * later));
      if (band == 0) store_first_row(tiles_.decay + kBand * step, total * later);
      WARPVET_UNROLLED (int block = band - 1; block >= 0; --block) {
        const Packed keys = swap_middle(reinterpret_cast<const Packed&>(exchange.keys[block][lane()]));
        sums_.reading.earlier[block] = multiply(pack(q), keys, sums_.reading.earlier[block]);
        if constexpr (kErases) sums_.erasing.earlier[block] = multiply(pack(e), keys, sums_.erasing.earlier[block]);
        q *= across(block);
        e *= across(block);
      }
    });
    store(tiles_.q, band_, step, pack(q));
    if constexpr (kErases) store(tiles_.b, band_, step, pack(e));
  }

  WARPVET_DEVICE Channels rows(int step) const {
    const auto of = [&](Swizzled tile) { return unpack(load(tile, band_, step)); };
    const Fragment q = of(tiles_.q), k = of(tiles_.k);
    return {q, k, kErase == Erase::channel ? k * of(tiles_.b) : k};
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
  float2 diagonal_{};  ///< This lane's shares, for its two rows.
};

}  // namespace warpvet::recurrence::chunked
