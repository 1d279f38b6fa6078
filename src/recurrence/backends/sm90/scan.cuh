// The forward and reverse scans, with results or for their states alone: a block for each work item.
//
//   forward   U = T (w*v - (e*E) S)              O = (q*E) S + A U        S' = E_last*S + (k*R)^T U
//   reverse   dY = T^T (A^T dO + (k*R) dS')      dS = E_last*dS' + (q*E)^T dO - (e*E)^T dY
//
// All of it is transposed, so that each result is the next product's left operand and never leaves the registers.
//
// Warps:  a warpgroup for each slab of V, which holds its part of the state in fp32; then one that loads. Where the
//         Config fuses, that one also makes the forward's records, so that they never pass through global memory:
//
//           TMA        chunk 0 | chunk 1        | chunk 2                      | chunk 3
//           helpers            | q k^T, A, T: 0 | q k^T, A, T: 1               | 2
//           workers                             | k S, q S, T Y, A U, k^T U: 0 | 1
//
// Global: writes O, and for a backward S^T and U^T of each chunk; in reverse, dY and dS'^T. A summary writes Z and P.
#pragma once

#include "recurrence/backends/chunked/scan_steps.cuh"
#include "recurrence/backends/sm90/prepare.cuh"

namespace warpvet::recurrence::sm90 {

/// Such a state takes half a thread's registers, so only a slab or two of it can be operands at a time.
inline constexpr bool kIsWide = kKeySlabs > kMostSlabs;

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

/// `give` is given the band of O^T. A step that goes `kInTurn` takes fewer registers, and longer.
template <Pass kPass, bool kInTurn = kIsWide, class Tiles, class Give>
WARPVET_DEVICE void forward_step(const Job& job, ValueBand<Direction::forward>& band, const Chunk& chunk,
                                 const Tiles& stage, State& state, Give give) {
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
  if constexpr (kHasDy) await<1>(d_y);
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

template <Pass kPass, Direction kDirection>
WARPVET_DEVICE void scan_band(const Job& job, const WorkItem<kDirection>& item, int index) {
  constexpr bool kPrepares = ScanStorage<kConfig, kDirection>::kPrepares;
  constexpr bool kMultipliesDecays = kPass == Pass::states && !kErases;
  ValueBand band(job, item, index);
  State state;
  state.read(band);
  Stage<kDirection> stage;
  for (int step = 0; step < item.chunks(); ++step, stage.advance()) {
    const Chunk chunk = item.chunk(step);
    bool stores_record = false;
    stage.wait_until_filled();
    if constexpr (kPrepares) {
      stage.wait_until_prepared();
      stores_record = threadIdx.x == 0 && keeps_records(job, item);
      if (stores_record) store_bytes(&record_of(job, chunk), shared_address(&stage.tiles().record), Record::kBytes);
      __syncwarp();
    }
    if constexpr (kMultipliesDecays) band.add_decay(stage.factors());
    const auto give = [&](const Strip<Fragment>& result) { band.write(result, stage, chunk); };
    if constexpr (kDirection == Direction::forward) {
      forward_step<kPass>(job, band, chunk, stage, state, give);
    } else {
      const auto keep = [&](int slab, const Strip<Packed>& kept) {
        if constexpr (kPass == Pass::results) band.keep_state(job.d_states, chunk, slab, kept);
      };
      reverse_step<kPass>(band, stage, state, keep, give);
    }
    if (stores_record) wait_for_bulk_stores();
    stage.release();
  }
  state.write(band);
  if constexpr (kMultipliesDecays) band.write_decay();
  band.report();
}

template <Direction kDirection, Pass kPass>
WARPVET_DEVICE void scan(const Job& job) {
  constexpr bool kPrepares = ScanStorage<kConfig, kDirection>::kPrepares;
  // Each role finds it afresh. Held across the exchange of registers, some of it would be spilled.
  const auto find_item = [&] { return WorkItem<kDirection>(job, kPass); };
  if (!find_item().exists()) return;
  const int bands = kBlocks * job.slabs;
  if (threadIdx.x == 0) Stage<kDirection>::init_ring(kBlocks, bands);
  const auto help = [&](Team team) {
    if constexpr (kPrepares) {
      prepare_stages<kPass>(job, find_item(), team);
    } else {
      fill_stages<kPass>(job, find_item(), team);
    }
  };
  constexpr int kHelpersRegisters = kPrepares ? 120 : kIsWide ? 40 : 56;
  take_roles<kHelpersRegisters>(bands, [&](int band) { scan_band<kPass>(job, find_item(), band); }, help);
}

}  // namespace warpvet::recurrence::sm90
