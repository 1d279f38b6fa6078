// backward, where the gates are one number for a token: the reverse scan and every gradient, so that dS' and dY never
// leave the multiprocessor. A block for each segment and head.
//
//   dY and dS as in scans.cuh      dv = beta dY      M = lower(dO U^T) * D      N = -strictlower(dY U^T) * D
//   dq = E (dO S^T) + M k          de = -E (dY S^T) + N k          c = R (U dS'^T) + M^T q + (beta N)^T k
//   dk = c + beta de               dbeta = v . dY + k . de         dg as in chunked/key_gradients.cuh
//
// The pairs' parts of the dot products are sums over the rows and columns of M * (q k^T) and N * (k k^T), in fp32. So
// each pair leaves dg just as it entered.
//
// Warps:  a warpgroup for each slab. It scans that slab of V, with values as rows; makes M or N; and then finishes that
//         slab of K, with tokens as rows. Then one that helps, as in backward_tiles.cuh.
// Shared: twice q | k, then dO | v | dY | U | S | dS' | A | T | M | two Factors | PairedSums. beta N takes the place of
//         T, and dq, dk and dv go out through q, k and v.
#pragma once

#include "recurrence/chunked/pairs.cuh"
#include "recurrence/sm90/backward_tiles.cuh"
#include "recurrence/sm90/scans.cuh"

namespace warpvet::recurrence::sm90 {

class BackwardStep {
 public:
  WARPVET_DEVICE BackwardStep(const BackwardTiles& tiles, int warp, Writer& writer)
      : job_(tiles.job), tiles_(tiles), warp_(warp), writer_(writer) {}

  WARPVET_DEVICE void keep_d_state(int key_slab, const Strip<Packed>& d_state) const {
    store(state_tile(job_, job_.places.d_state, slab()).slab(key_slab), band(), d_state);
  }

  WARPVET_DEVICE void take_d_y(const Strip<Square>& d_y) const {
    const auto v = tile_at<Swizzled>(job_.places.v);
    if constexpr (!kErases) tiles_.inverse_filled().wait(tiles_.step);
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      Packed d_v = pack(d_y[block]);
      if constexpr (kErases) {
        store_transposed(tile_at<Swizzled>(job_.places.d_y), block, warp_, d_v);
        // Rounded as in k . de, which cancels much of it.
        store_column_sums(tiles_.sums().beta_by_value[warp_] + kBand * block,
                          unpack(d_v) * unpack(load_transposed(v, block, warp_)));
        d_v = pack(d_y[block] * columns(tiles_.factors().beta, block));
        __syncwarp();
      }
      store_transposed(v, block, warp_, writer_.checked(d_v));
    }
  }

  /// M, or beta N.
  WARPVET_DEVICE void weigh(bool is_erasing) const {
    const Factors& factors = tiles_.factors();
    const auto left = tile_at<Swizzled>(is_erasing ? job_.places.d_y : job_.places.d_o);
    const Swizzled rows = is_erasing ? tiles_.k() : tiles_.q();
    Strip<Square> pairs{}, dots{};
    over_slabs(
        job_.problem.value_size, [&](int at) { product(pairs, true, left.slab(at).columns(), update_terms(job_, at)); },
        pairs);
    const Square norm = by_token(is_erasing ? factors.key_norm : factors.query_norm);
    const Square sign = Square::filled(is_erasing ? -1.0F : job_.problem.scale);
    pairs = weigh_pairs(pairs, band(), norm * sign, factors, is_erasing ? Diagonal::dropped : Diagonal::kept);
    const Square beta = kErases && is_erasing ? by_token(factors.beta) : Square::filled(1);
    store(is_erasing ? tiles_.n() : tiles_.m(), band(), strip_of([&](int block) { return pack(pairs[block] * beta); }));
    if (!needs_sums()) return;
    over_slabs(
        job_.problem.key_size,
        [&](int at) { product(dots, true, rows.slab(at).columns(), tiles_.k().slab(at).columns()); }, dots);
    PairedSums& sums = tiles_.sums();
    float2 row{}, diagonal{};
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      Square terms = pairs[block] * dots[block];
      WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
        const bool may_be_own = at < 2 || at >= 6;
        if (may_be_own && block == band() && Square::row(at) == Square::column(at)) {
          (at < 2 ? diagonal.x : diagonal.y) = terms[at];
          terms[at] = 0;
        }
        ((at & 2) == 0 ? row.x : row.y) += terms[at];
      }
      store_column_sums(sums.columns[is_erasing][band()] + kBand * block, terms * beta);
    }
    store_row_sums(sums.rows[is_erasing] + kBand * band(), row);
    if (!is_erasing && job_.problem.normalises) store_row_sums(sums.diagonal + kBand * band(), diagonal);
  }

  /// The states' parts of dq and dk.
  WARPVET_DEVICE void start_keys(Strip<Square>& d_q, Strip<Square>& d_k) const {
    const Factors& factors = tiles_.factors();
    const Places& places = job_.places;
    if constexpr (kDecays) {
      const float2 overlap = state_overlap(job_, warp_);
      const float sum = sum_of_lanes<32>(overlap.x + overlap.y);
      if (lane() == 0) tiles_.sums().overlap[warp_] = sum;
    }
    Strip<Square> d_e{};
    const auto add = [&](int at) {
      const auto state = state_tile(job_, places.state, at).slab(slab()).rows();
      product(d_q, true, tile_at<Swizzled>(places.d_o).slab(at).columns(), state);
      if constexpr (kErases) product(d_e, true, tile_at<Swizzled>(places.d_y).slab(at).columns(), state);
      product(d_k, true, update_terms(job_, at), state_tile(job_, places.d_state, at).slab(slab()).rows());
    };
    if constexpr (kErases) over_slabs(job_.problem.value_size, add, d_q, d_e, d_k);
    if constexpr (!kErases) over_slabs(job_.problem.value_size, add, d_q, d_k);
    const Square reading = by_token(factors.reading), erasing = -by_token(factors.erasing);
    const Square writing = by_token(factors.writing);
    if (needs_sums()) {
      float2 query{}, erased{}, written{};
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
        add_row_dots(query, own(tiles_.q(), block), d_q[block]);
        const Square k = own(tiles_.k(), block);
        add_row_dots(written, k, d_k[block]);
        if constexpr (kErases) add_row_dots(erased, k, d_e[block]);
      }
      const auto publish = [&](float* sums, float2 shares, const Square& factor) {
        store_row_sums(sums + kBand * band(), {shares.x * factor[0], shares.y * factor[2]});
      };
      publish(tiles_.sums().query[slab()], query, reading);
      publish(tiles_.sums().written[slab()], written, writing);
      if constexpr (kErases) publish(tiles_.sums().erased[slab()], erased, erasing);
    }
    const Square erased = erasing * by_token(factors.beta);
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      d_q[block] *= reading;
      d_k[block] *= writing;
      if constexpr (kErases) d_k[block] += d_e[block] * erased;
    }
  }

  WARPVET_DEVICE void finish_keys(Strip<Square>& d_q, Strip<Square>& d_k) const {
    const auto keys = tiles_.k().slab(slab()).rows();
    begin(d_q, d_k);
    product(d_q, true, tiles_.m().columns(), keys);
    product(d_k, true, tiles_.m().rows(), tiles_.q().slab(slab()).rows());
    if constexpr (kErases) {
      product(d_k, true, tiles_.n().columns(), keys);
      product(d_k, true, tiles_.n().rows(), keys);
    }
    commit();
    await(d_q, d_k);
    if (job_.problem.normalises) remove_radial_parts(d_q, d_k);
    sync_warpgroup(slab());
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      store(tiles_.q().slab(slab()), band(), block, writer_.checked(pack(d_q[block])));
      store(tiles_.k().slab(slab()), band(), block, writer_.checked(pack(d_k[block])));
    }
  }

 private:
  /// l2norm's backward. Each half of a quad of lanes adds up one of its two tokens.
  WARPVET_DEVICE void remove_radial_parts(Strip<Square>& d_q, Strip<Square>& d_k) const {
    const int token = kBand * band() + Square::row(lane() & 2);
    const TokenTerms terms(tiles_, token);
    const float diagonal = tiles_.sums().diagonal[token];
    const auto remove = [&](Strip<Square>& gradient, Swizzled tile, float dot, float norm) {
      const float mine = dot * norm * norm;
      const float other = from_lane_xor(mine, 2);
      const Square along = Square::of([&](int at) { return ((at ^ lane()) & 2) == 0 ? mine : other; });
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) gradient[block] -= own(tile, block) * along;
    };
    remove(d_q, tiles_.q(), terms.query + diagonal, tiles_.factors().query_norm[token]);
    remove(d_k, tiles_.k(), terms.written + terms.beta * terms.erased + diagonal, tiles_.factors().key_norm[token]);
  }

  WARPVET_DEVICE int slab() const { return warp_ / kBlocks; }
  WARPVET_DEVICE int band() const { return warp_ % kBlocks; }
  WARPVET_DEVICE bool needs_sums() const { return kDecays || kErases || job_.problem.normalises; }
  WARPVET_DEVICE Square by_token(const float* values) const { return Square::by_row(values + kBand * band()); }
  WARPVET_DEVICE Square own(Swizzled tile, int block) const { return unpack(load(tile.slab(slab()), band(), block)); }

  const Job& job_;
  const BackwardTiles& tiles_;
  u32 warp_;
  Writer& writer_;
};

template <int kSlabs>
WARPVET_DEVICE void differentiate(const Job& job, const Course<Direction::reverse>& course, int warp) {
  const bool has_values = warp < job.problem.value_size / kBand;
  const bool has_keys = kSlabs == kMostKeys / kSlab || warp < kBlocks;
  ValueBand band(job, course, warp);
  State<kSlabs> state{};
  if (has_values) state.read(band);
  for (BackwardTiles tiles{job, 0}; tiles.step < course.chunks(); ++tiles.step) {
    const BackwardStep step(tiles, warp, band.writer);
    tiles.keys_filled().wait(tiles.step / 2);
    if (has_values) {
      state.enter();
      reverse_step<Pass::results>(
          band, tiles, state, [&](int slab, const auto& kept) { step.keep_d_state(slab, kept); },
          [&](const Strip<Square>& d_y) { step.take_d_y(d_y); });
    } else {
      tiles.outputs_filled().wait(tiles.step);
      tiles.inverse_filled().wait(tiles.step);
    }
    fence_for_async();
    sync_first(kWarpgroup * job.slabs);
    tiles.kept_filled().wait(tiles.step);
#pragma unroll 1
    for (int matrix = warp / kBlocks; matrix < (kErases ? 2 : 1); matrix += job.slabs)
      step.weigh(kErases && matrix == 1);
    Strip<Square> d_q{}, d_k{};
    if (has_keys) step.start_keys(d_q, d_k);
    fence_for_async();
    tiles.halfway().arrive_as_warp();
    tiles.halfway().wait(tiles.step);
    if (has_keys) step.finish_keys(d_q, d_k);
    fence_for_async();
    tiles.done().arrive_as_warp();
  }
  if (has_values) state.write(band);
  band.report();
}

template <int kSlabs>
WARPVET_DEVICE void backward(const Job& job) {
  const Course<Direction::reverse> course(job, false);
  if (!course.exists()) return;
  const int warps = kBlocks * job.slabs;
  if (threadIdx.x == 0) BackwardTiles{job, 0}.init(warps, kWarpgroup / 32);
  take_roles(
      warps, [&](int warp) { differentiate<kSlabs>(job, course, warp); },
      [&](Team team) { BackwardHelper(job, course, team).run(); });
}

WARPVET_SCAN_KERNELS(backward, backward<kSlabs>)

}  // namespace warpvet::recurrence::sm90
