// The products of a warp that scans, on Hopper. The state stays in its registers, and each result is the next product's
// left operand. fused/scan.cuh has the equations, and sm100/cores.cuh is the same for Blackwell.
#pragma once

#include "recurrence/backends/chunked/scan_steps.cuh"
#include "recurrence/backends/chunked/storage.hpp"
#include "recurrence/device/sm90/wgmma.cuh"
#include "recurrence/math/record.cuh"

namespace warpvet::recurrence::sm90 {

/// The same as `pack`, by other instructions. Otherwise ptxas would hold an earlier packing's results, and spill.
WARPVET_DEVICE Strip<Packed> pack_again(const Strip<Fragment>& strip) {
  return strip_of([&](int block) {
    Packed packed = pack(Fragment::of([&](int at) { return strip[block][at ^ 1]; }));
    WARPVET_UNROLLED (int at = 0; at < 4; ++at) packed.word[at] = __byte_perm(packed.word[at], 0, 0x1032);
    return packed;
  });
}

/// A band's state in fp32.
struct State {
  Strip<Fragment> sums[kKeySlabs];

  WARPVET_DEVICE void decay(const Factors& factors) {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) decay_state(sums[slab], slab, factors);
  }

  template <class Keys>
  WARPVET_DEVICE void add(const Strip<Packed>& values, Keys keys) {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) product(sums[slab], true, values, keys.slab(slab).rows());
  }

  /// result = S^T keys^T, a slab at a time. `keep` is given each slab as an operand.
  template <bool kIsSecondTurn = false, class Keys, class Keep>
  WARPVET_DEVICE void multiply_in_turn(Strip<Fragment>& result, Keys keys, Keep keep) {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) {
      pin(sums[slab]);
      Strip<Packed> operand = kIsSecondTurn ? pack_again(sums[slab]) : pack(sums[slab]);
      begin(operand, result);
      product(result, slab > 0, operand, keys.slab(slab).columns());
      commit();
      keep(slab, operand);
      await(result);
    }
  }

  template <class Band>
  WARPVET_DEVICE void read(const Band& band) {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) sums[slab] = band.read_state(slab);
  }

  template <class Band>
  WARPVET_DEVICE void write(Band& band) const {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) band.write_state(slab, sums[slab]);
  }
};

/// The whole state as an operand.
struct Entering {
  Strip<Packed> slabs[kKeySlabs];

  WARPVET_DEVICE explicit Entering(const State& state) {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) slabs[slab] = pack(state.sums[slab]);
  }

  template <class Keys>
  WARPVET_DEVICE void multiply(Strip<Fragment>& result, Keys keys) const {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab)
      product(result, slab > 0, slabs[slab], keys.slab(slab).columns());
  }

  template <class Keep>
  WARPVET_DEVICE void keep(Keep keep_slab) const {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) keep_slab(slab, slabs[slab]);
  }
};

/// Starts to multiply by the inverse, in place.
template <class Inverse>
WARPVET_DEVICE void solve(Strip<Fragment>& values, const Inverse& inverse) {
  Strip<Packed> high = pack(values);
  Strip<Packed> low = kSolvesInTwoParts ? rounded_off(values) : high;
  if constexpr (kSolvesInTwoParts) pin(low);
  begin(high, values);
  product(values, false, high, inverse);
  if constexpr (kSolvesInTwoParts) product(values, true, low, inverse);
  commit();
}

/// `before_pairs` is called once A is needed, and `give` is given the band of O^T. A step that goes `kInTurn` takes
/// fewer registers, and longer.
template <Pass kPass, bool kInTurn, class Tiles, class Wait, class Give>
WARPVET_DEVICE void forward_step(const Job& job, ValueBand<Direction::forward>& band, const Chunk& chunk,
                                 const Tiles& stage, State& state, Wait before_pairs, Give give) {
  constexpr bool kReads = kPass == Pass::results;
  const Factors& factors = stage.factors();
  const auto keep = [&](int slab, const Strip<Packed>& kept) { band.keep_state(job.states, chunk, slab, kept); };
  Strip<Fragment> o{};
  Strip<Fragment> u{};
  if constexpr (!kErases && !kReads) {
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) keep(slab, pack(state.sums[slab]));
    state.decay(factors);
  } else if constexpr (kInTurn) {
    state.multiply_in_turn(kErases ? u : o, kErases ? stage.erasing() : stage.reading(), keep);
  } else {
    Entering entering(state);
    state.decay(factors);
    if constexpr (kErases) pin(u);
    if constexpr (kReads) pin(o);
    begin(entering.slabs, state.sums);
    if constexpr (kErases) entering.multiply(u, stage.erasing());
    if constexpr (kReads) entering.multiply(o, stage.reading());
    commit();
    entering.keep(keep);
    await();
    if constexpr (kErases) pin(u);
    if constexpr (kReads) pin(o);
  }
  Strip<Packed> update;
  Strip<Packed> written;
  if constexpr (kErases) {
    u = band.residual(stage, u);
    solve(u, stage.inverse().rows());
    if constexpr (kReads && !kInTurn) scale_columns(o, factors.reading);
    await(u);
    update = pack(u);
    written = scaled(u, factors.writing);
    if constexpr (kReads && kIsWide) {
      band.park(view(stage.storage().parking), update);
      band.park(stage.values(), written);
    }
    if constexpr (kReads && kInTurn) {
      state.multiply_in_turn<true>(o, stage.reading(), [](int, const Strip<Packed>&) {});
      scale_columns(o, factors.reading);
    }
    if constexpr (kReads && kIsWide) {
      update = band.load(view(stage.storage().parking));
      written = band.load(stage.values());
    }
  } else {
    if constexpr (kReads) scale_columns(o, factors.reading);
    update = band.load(stage.values());
    written = scaled(update, factors.writing);
  }
  if constexpr (kInTurn && (kErases || kReads)) state.decay(factors);
  before_pairs();
  if constexpr (kReads) {
    begin(update, written, o, state.sums);
    product(o, true, update, stage.pairs().columns());
    commit();
  } else {
    begin(written, state.sums);
  }
  state.add(written, stage.writing());
  commit();
  if constexpr (kErases) band.keep_update(chunk, update);
  if constexpr (kReads) {
    await<1>(o);
    give(o);
  }
  await(state.sums);
}

/// `keep` is given each slab of dS'^T, and `give` the band of dY^T.
template <Pass kPass, class Tiles, class Keep, class Give>
WARPVET_DEVICE void reverse_step(const ValueBand<Direction::reverse>& band, const Tiles& tiles, State& state, Keep keep,
                                 Give give) {
  constexpr bool kHasDy = kErases || kPass == Pass::results;
  const Factors& factors = tiles.factors();
  Strip<Fragment> d_y{};
  if constexpr (kHasDy && kIsWide) {
    state.multiply_in_turn(d_y, tiles.writing(), keep);
  } else if constexpr (kHasDy) {
    Entering entering(state);
    state.decay(factors);
    begin(entering.slabs, d_y, state.sums);
    entering.multiply(d_y, tiles.writing());
    commit();
    entering.keep(keep);
  }
  if constexpr (kIsWide || !kHasDy) state.decay(factors);
  Strip<Packed> d_o = band.load(tiles.values());
  Strip<Packed> read = scaled(d_o, factors.reading);
  if constexpr (kHasDy) {
    await(d_y);
    scale_columns(d_y, factors.writing);
    begin(d_o, read, d_y, state.sums);
    product(d_y, true, d_o, tiles.pairs().rows());
    commit();
  } else {
    begin(read, state.sums);
  }
  state.add(read, tiles.reading());
  commit();
  // A wide state has no room for `read` beside both parts of what T multiplies, and ptxas would serialise every
  // product.
  if constexpr (kHasDy) await<(kIsWide && kSolvesInTwoParts ? 0 : 1)>(d_y);
  if constexpr (kErases) {
    solve(d_y, tiles.inverse().columns());
    await(d_y, state.sums);
    Strip<Packed> erased = erased_gradient(d_y, factors);
    begin(erased, state.sums);
    state.add(erased, tiles.erasing());
    commit();
  }
  if constexpr (kPass == Pass::results) give(d_y);
  await(state.sums);
}

class Cores {
 public:
  /// By the whole block, before it takes its roles.
  WARPVET_DEVICE static void start(CoreStorage& /*storage*/, int /*bands*/) {}

  WARPVET_DEVICE Cores(const CoreStorage& /*storage*/, int warp, int /*slabs*/) : band(warp) {}

  template <class Band>
  WARPVET_DEVICE void read_state(const Band& values) {
    state_.read(values);
  }

  /// The last that a warp does with the cores.
  template <class Band>
  WARPVET_DEVICE void write_state(Band& values) const {
    state_.write(values);
  }

  template <Pass kPass, bool kInTurn = kIsWide, class Tiles, class Wait, class Give>
  WARPVET_DEVICE void forward(const Job& job, ValueBand<Direction::forward>& values, const Chunk& chunk,
                              const Tiles& tiles, Wait before_pairs, Give give) {
    forward_step<kPass, kInTurn>(job, values, chunk, tiles, state_, before_pairs, give);
  }

  template <Pass kPass, class Tiles, class Keep, class Give>
  WARPVET_DEVICE void reverse(const ValueBand<Direction::reverse>& values, const Tiles& tiles, Keep keep, Give give) {
    reverse_step<kPass>(values, tiles, state_, keep, give);
  }

  /// Adds to a warpgroup's sums products of slabs in shared memory. For each of so many slabs, `add` is given its
  /// number and a function of a sum's index and two operands.
  template <int kCount, class Add>
  WARPVET_DEVICE void multiply(int slabs, Strip<Fragment> (&sums)[kCount], Add add) const {
    // Otherwise the compiler makes a path for no slabs, and ptxas may then serialise the products.
    __builtin_assume(slabs > 0);
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab) {
      begin(sums);
      add(slab, [&](int index, const auto& left, const auto& right) { product(sums[index], true, left, right); });
      commit();
    }
    await(sums);
  }

  // All the workers pass through these between a step of a scan and `multiply`, and back. The first is a barrier.
  WARPVET_DEVICE void leave_scan(int slabs) const { sync(Barrier::workers, kWarpgroup * slabs); }
  WARPVET_DEVICE void resume_scan(int /*slabs*/) const {}

  /// Frees the state's registers until `take_back`. It takes this warp's band of two tiles of K channels.
  WARPVET_DEVICE void set_aside(Blocked first, Blocked second) const {
    for_places(first, second, [&](int slab, int block, int half, float4& place) {
      const float* from = state_.sums[slab][block].at + 4 * half;
      place = {from[0], from[1], from[2], from[3]};
    });
  }

  WARPVET_DEVICE void take_back(Blocked first, Blocked second) {
    for_places(first, second, [&](int slab, int block, int half, const float4& place) {
      const float4 four = place;
      float* to = state_.sums[slab][block].at + 4 * half;
      to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
    });
    __syncwarp();
  }

  int band;  ///< Of V.

 private:
  template <class Visit>
  WARPVET_DEVICE void for_places(Blocked first, Blocked second, Visit visit) const {
    WARPVET_UNROLLED (int at = 0; at < 2 * kKeySlabs * kBlocks; ++at) {
      const int slab = at / 2 / kBlocks, block = at / 2 % kBlocks;
      const u32 in_first_block = opaque(address_for_rows(at % 2 == 0 ? first : second, band % kBlocks, 0));
      visit(slab, block, at % 2,
            shared<float4>(in_first_block + slab * kSlabBytes + Blocked::within(0, kBand * block)));
    }
  }

  State state_;
};

/// A band of q k^T and of k k^T, or of either, by a warpgroup. Other work may come before `await`.
template <bool kReading, bool kErasing>
struct UndecayedPairs {
  PairStrips sums{};

  WARPVET_DEVICE void start(Swizzled q, Swizzled k, int /*band*/) {
    pin_sums();
    begin();
    WARPVET_UNROLLED (int slab = 0; slab < kKeySlabs; ++slab) {
      if constexpr (kReading) product(sums.reading, slab > 0, q.slab(slab).columns(), k.slab(slab).columns());
      if constexpr (kErasing) product(sums.erasing, slab > 0, k.slab(slab).columns(), k.slab(slab).columns());
    }
    commit();
  }

  WARPVET_DEVICE void await() {
    sm90::await();
    pin_sums();
  }

  WARPVET_DEVICE void pin_sums() {
    if constexpr (kReading) pin(sums.reading);
    if constexpr (kErasing) pin(sums.erasing);
  }
};

/// For `prepare`.
WARPVET_DEVICE PairStrips undecayed_pairs(const PrepareStorage<kConfig>& storage) {
  UndecayedPairs<true, kErases> pairs;
  pairs.start(view(storage.inputs.q), view(storage.inputs.k), 0);
  pairs.await();
  return pairs.sums;
}

}  // namespace warpvet::recurrence::sm90

namespace warpvet::recurrence::fused {

using sm90::Cores;
using sm90::UndecayedPairs;

}  // namespace warpvet::recurrence::fused
