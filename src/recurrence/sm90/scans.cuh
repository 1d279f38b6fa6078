// forward_scan and reverse_scan, and the summaries that precede them where sequences are cut: a block for each course.
//
//   forward   U = T (w*v - (e*E) S)              O = (q*E) S + A U        S' = E_last*S + (k*R)^T U
//   reverse   dY = T^T (A^T dO + (k*R) dS')      dS = E_last*dS' + (q*E)^T dO - (e*E)^T dY
//
// All of it is transposed, so that each result is the next product's left operand and never leaves the registers.
//
// Warps:  a warpgroup for each slab of V, which holds its part of the state in fp32; then one that loads.
// Shared: a ring of stages, each q | k | v | w | Record, or with dO for v and w. Then a tile that O or dY leaves by.
// Global: writes O, and S^T and U^T for each chunk; in reverse, dY in the place of dv, and dS'^T for each chunk.
//         A summary writes only its Z and P.
#pragma once

#include "recurrence/chunked/scan_steps.cuh"
#include "recurrence/sm90/wgmma.cuh"

namespace warpvet::recurrence::sm90 {

/// A band's state, in fp32 and as an operand.
template <int kSlabs>
struct State {
  Strip<Square> sums[kSlabs];
  Strip<Packed> entering[kSlabs];

  WARPVET_DEVICE void enter() {
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) entering[slab] = pack(sums[slab]);
  }

  WARPVET_DEVICE void decay(const Factors& factors) {
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) decay_state(sums[slab], slab, factors);
  }

  WARPVET_DEVICE void multiply(Strip<Square>& result, Stage::Keys keys) const {
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab)
      product(result, slab > 0, entering[slab], keys.slab(slab).columns());
  }

  WARPVET_DEVICE void add(const Strip<Packed>& values, Stage::Keys keys) {
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) product(sums[slab], true, values, keys.slab(slab).rows());
  }

  template <class Keep>
  WARPVET_DEVICE void keep(Keep keep_slab) const {
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) keep_slab(slab, entering[slab]);
  }

  template <class Band>
  WARPVET_DEVICE void read(const Band& band) {
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) sums[slab] = band.read_state(slab);
  }

  template <class Band>
  WARPVET_DEVICE void write(Band& band) const {
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) band.write_state(slab, sums[slab]);
  }
};

/// Starts to multiply by the inverse, in place.
template <class Inverse>
WARPVET_DEVICE void solve(Strip<Square>& values, const Inverse& inverse) {
  Strip<Packed> high = pack(values);
  Strip<Packed> low = kSolvesInTwoParts ? rounded_off(values) : high;
  if constexpr (kSolvesInTwoParts) pin(low);
  begin(high, values);
  product(values, false, high, inverse);
  if constexpr (kSolvesInTwoParts) product(values, true, low, inverse);
  commit();
}

template <Pass kPass, int kSlabs>
WARPVET_DEVICE void forward_step(const Job& job, ValueBand<Direction::forward>& band, const Chunk& chunk,
                                 const Stage& stage, State<kSlabs>& state) {
  constexpr bool kReads = kPass == Pass::results;
  const Factors& factors = stage.factors();
  Strip<Square> o{};
  Strip<Square> u{};
  state.decay(factors);
  if constexpr (kErases) pin(u);
  if constexpr (kReads) pin(o);
  if constexpr (kErases || kReads) {
    begin(state.entering, state.sums);
    if constexpr (kErases) state.multiply(u, stage.erasing());
    if constexpr (kReads) state.multiply(o, stage.reading());
    commit();
  }
  if constexpr (kReads) state.keep([&](int slab, const auto& kept) { band.keep_state(job.states, chunk, slab, kept); });
  await();
  if constexpr (kReads) pin(o);
  Strip<Packed> update;
  Strip<Packed> written;
  if constexpr (kErases) {
    pin(u);
    u = band.residual<kPass>(stage, u);
    solve(u, stage.inverse().rows());
    if constexpr (kReads) scale_columns(o, factors.reading);
    await(u);
    update = pack(u);
    written = scaled(u, factors.writing);
  } else {
    if constexpr (kReads) scale_columns(o, factors.reading);
    update = band.load(stage.v());
    written = scaled(update, factors.writing);
  }
  if constexpr (kReads) {
    begin(update, written, o, state.sums);
    product(o, true, update, stage.pairs().columns());
    commit();
  } else {
    begin(written, state.sums);
  }
  state.add(written, stage.writing());
  commit();
  if constexpr (kReads) {
    if constexpr (kErases) band.keep_update(chunk, update);
    await<1>(o);
    band.write(o, job.out.o, chunk);
  }
  await(state.sums);
}

/// `keep` is given each slab of dS'^T, and `give` the band of dY^T.
template <Pass kPass, int kSlabs, class Tiles, class Keep, class Give>
WARPVET_DEVICE void reverse_step(const ValueBand<Direction::reverse>& band, const Tiles& tiles, State<kSlabs>& state,
                                 Keep keep, Give give) {
  constexpr bool kHasDy = kErases || kPass == Pass::results;
  const Factors& factors = tiles.factors();
  Strip<Square> d_y{};
  state.decay(factors);
  if constexpr (kHasDy) {
    begin(state.entering, d_y, state.sums);
    state.multiply(d_y, tiles.writing());
    commit();
  }
  if constexpr (kPass == Pass::results) state.keep(keep);
  if constexpr (kPass == Pass::transition) {
    await(d_y);
    scale_columns(d_y, factors.writing);
  } else {
    Strip<Packed> d_o = band.load(tiles.d_o());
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
  }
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

template <Pass kPass, int kSlabs, Direction kDirection>
WARPVET_DEVICE void scan_band(const Job& job, const Course<kDirection>& course, int index) {
  ValueBand band(job, course, index);
  State<kSlabs> state;
  state.read(band);
  Stage stage(job);
  for (int step = 0; step < course.chunks(); ++step, stage.advance()) {
    const Chunk chunk = course.chunk(step);
    state.enter();
    stage.wait_until_filled();
    if constexpr (multiplies_decays(kPass)) band.add_decay(stage.factors());
    if constexpr (kDirection == Direction::forward) {
      forward_step<kPass>(job, band, chunk, stage, state);
    } else {
      reverse_step<kPass>(
          band, stage, state, [&](int slab, const auto& kept) { band.keep_state(job.d_states, chunk, slab, kept); },
          [&](const Strip<Square>& d_y) { band.write(d_y, job.d_in.v, chunk); });
    }
    stage.release();
  }
  state.write(band);
  if constexpr (multiplies_decays(kPass)) band.write_decay();
  band.report();
}

template <Direction kDirection, Pass kPass, int kSlabs>
WARPVET_DEVICE void scan(const Job& job) {
  // Each role finds it afresh. Held across the exchange of registers, some of it would be spilled.
  const auto find_course = [&] { return Course<kDirection>(job, kPass == Pass::summary); };
  if (!find_course().exists()) return;
  const int bands = kBlocks * job.slabs;
  if (threadIdx.x == 0) Stage::init_ring(job, kWarpgroup / 32, bands);
  const auto work = [&](int band) {
    const Course<kDirection> course = find_course();
    course.template as_constant<kPass>(
        [&](auto pass) { scan_band<decltype(pass)::kValue, kSlabs>(job, course, band); });
  };
  take_roles(bands, work, [&](Team team) { fill_stages(job, find_course(), team); });
}

WARPVET_SCAN_KERNELS(forward_scan, scan<Direction::forward, Pass::results, kSlabs>)
WARPVET_SCAN_KERNELS(forward_summary, scan<Direction::forward, Pass::summary, kSlabs>)
WARPVET_SCAN_KERNELS(reverse_summary, scan<Direction::reverse, Pass::summary, kSlabs>)

}  // namespace warpvet::recurrence::sm90
