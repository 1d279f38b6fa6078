// backward, where the gates are one number for a token: the reverse scan and every gradient, so that dS' and dY never
// leave the multiprocessor. A block for each segment and head.
//
//   dY and dS as in scan.cuh      dv = beta dY      M = lower(dO U^T) * D      N = -strictlower(dY U^T) * D
//   dq = E (dO S^T) + M k          de = -E (dY S^T) + N k          c = R (U dS'^T) + M^T q + (beta N)^T k
//   dk = c + beta de               dbeta = v . dY + k . de         dg as in math/key_gradients.cuh
//
// The pairs' parts of the dot products are sums over the rows and columns of M * (q k^T) and N * (k k^T), in fp32. So
// each pair leaves dg just as it entered.
//
// Warps:  a warpgroup for each slab. It scans that slab of V, with values as rows; makes M or N; and then finishes that
//         slab of K, with tokens as rows. Then one that helps, as in backward_tiles.cuh.
//
//   workers   dY, dS, dv | M, N, the states' parts of dq and dk | halfway | the pairs' parts | done
//   helpers   the next q, k in, and its others to L2            | dO, A, v in; dv out        | T, U, S in; dq, dk out
//
// Where nothing is erased there is no N. Its warpgroup makes the next chunk's A instead, which so need not be kept.
#pragma once

#include "recurrence/backends/fused/backward_tiles.cuh"
#include "recurrence/backends/fused/scan.cuh"
#include "recurrence/math/key_gradients.cuh"
#include "recurrence/math/pairs.cuh"

namespace warpvet::recurrence::fused {

class BackwardStep {
 public:
  WARPVET_DEVICE BackwardStep(const Job& job, const BackwardTiles& tiles, Cores& cores, int warp, Writer& writer)
      : job_(job), tiles_(tiles), cores_(cores), warp_(warp), writer_(writer) {}

  WARPVET_DEVICE void keep_d_state(int key_slab, const Strip<Packed>& d_state) const {
    const u32 values = cores_.band;
    store(view(tiles_.all().d_state[values / kBlocks]).slab(key_slab), values % kBlocks, d_state);
  }

  WARPVET_DEVICE void take_d_y(const Strip<Fragment>& d_y) const {
    const u32 values = cores_.band;
    const auto v = view(tiles_.all().v);
    tiles_.wait(tiles_.all().values_filled);
    Strip<Packed> d_v = pack(d_y);
    // Every load comes before the first store, or the blocks would wait on one another.
    if constexpr (kErases) {
      const Strip<Packed> given = load_band(v, values), rounded = d_v;
      d_v = scaled(d_y, tiles_.factors().beta);
      take_scalar_d_y(view(tiles_.all().d_y), values, rounded, given, tiles_.sums().beta_by_value[values]);
    }
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block)
      store_transposed(v, block, values, writer_.checked(d_v[block]));
  }

  /// M, or beta N.
  WARPVET_DEVICE void weigh(bool is_erasing) const {
    const Factors& factors = tiles_.factors();
    const auto left = is_erasing ? view(tiles_.all().d_y) : view(tiles_.all().d_o);
    const Swizzled rows = is_erasing ? tiles_.k() : tiles_.q();
    Strip<Fragment> products[1] = {}, dots[1] = {};
    cores_.multiply(job_.value_slabs, products,
                    [&](int at, auto add) { add(0, left.slab(at).columns(), tiles_.update_terms(at)); });
    const Fragment norm = by_token(is_erasing ? factors.key_norm : factors.query_norm);
    const Fragment sign = Fragment::filled(is_erasing ? -1.0F : job_.problem.scale);
    const LowerBand pairs = weigh_pairs(LowerBand::of(products[0], band()), band(), norm * sign, factors,
                                        is_erasing ? Diagonal::dropped : Diagonal::kept);
    const Fragment beta = kErases && is_erasing ? by_token(factors.beta) : Fragment::filled(1);
    (pairs * beta).for_packed(band(), [&](int block, const Packed& packed) {
      store(is_erasing ? tiles_.n() : tiles_.m(), band(), block, packed);
    });
    if (!needs_sums()) return;
    cores_.multiply(kKeySlabs, dots,
                    [&](int at, auto add) { add(0, rows.slab(at).columns(), tiles_.k().slab(at).columns()); });
    PairedSums& sums = tiles_.sums();
    float2 row{}, diagonal{};
    // The band's own block stands last, and those above the diagonal are zeros.
    Strip<Fragment> terms = strip_of([&](int block) {
      if (block == kBlocks - 1) return pairs.own * own_block(dots[0], band());
      return choose(block < band(), pairs.earlier[block] * dots[0][block], {});
    });
    WARPVET_UNROLLED (int at = 0; at < 8; ++at) {
      float& own = terms[kBlocks - 1][at];
      if ((at < 2 || at >= 6) && Fragment::is_on_diagonal(at)) {
        (at < 2 ? diagonal.x : diagonal.y) = own;
        own = 0;
      }
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) ((at & 2) == 0 ? row.x : row.y) += terms[block][at];
    }
    store_column_sums(strip_of([&](int block) { return terms[block] * beta; }), [&](int block) {
      return sums.columns[is_erasing][band()] + kBand * (block == kBlocks - 1 ? band() : block + (block >= band()));
    });
    store_row_sums(sums.rows[is_erasing] + kBand * band(), row);
    if (!is_erasing && job_.problem.normalises) store_row_sums(sums.diagonal + kBand * band(), diagonal);
  }

  /// A, of this step or of the next.
  WARPVET_DEVICE void make_pairs(const BackwardTiles& of) const {
    Strip<Fragment> dots[1] = {};
    of.wait_for_keys();
    cores_.multiply(kKeySlabs, dots,
                    [&](int at, auto add) { add(0, of.q().slab(at).columns(), of.k().slab(at).columns()); });
    store_pairs(of.all().pairs.bytes, of.factors(), band(), LowerBand::of(dots[0], band()), job_.problem.scale);
  }

  /// The states' parts of dq and dk.
  WARPVET_DEVICE void start_keys(Strip<Fragment> (&gradients)[2]) const {
    const Factors& factors = tiles_.factors();
    if constexpr (kDecays) {
      Fragment product{};
#pragma unroll 1
      for (int at = 0; at < job_.value_slabs; ++at)
        add_state_overlap(product, view(tiles_.all().state[at]), view(tiles_.all().d_state[at]), warp_);
      const float2 overlap = diagonal_shares(product);
      const float sum = sum_of_lanes<32>(overlap.x + overlap.y);
      if (lane() == 0) tiles_.sums().overlap[warp_] = sum;
    }
    Strip<Fragment> sums[kErases ? 3 : 2] = {};
    const Strip<Fragment>&d_q = sums[0], &d_k = sums[1], &d_e = sums[kErases ? 2 : 0];
    cores_.multiply(job_.value_slabs, sums, [&](int at, auto add) {
      const auto state = view(tiles_.all().state[at]).slab(slab()).rows();
      add(0, view(tiles_.all().d_o).slab(at).columns(), state);
      if constexpr (kErases) add(2, view(tiles_.all().d_y).slab(at).columns(), state);
      add(1, tiles_.update_terms(at), view(tiles_.all().d_state[at]).slab(slab()).rows());
    });
    const Fragment reading = by_token(factors.reading), erasing = -by_token(factors.erasing);
    const Fragment writing = by_token(factors.writing);
    if (needs_sums()) {
      float2 query{}, erased{}, written{};
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
        add_row_dots(query, own(tiles_.q(), block), d_q[block]);
        const Fragment k = own(tiles_.k(), block);
        add_row_dots(written, k, d_k[block]);
        if constexpr (kErases) add_row_dots(erased, k, d_e[block]);
      }
      const auto publish = [&](float* sums, float2 shares, const Fragment& factor) {
        store_row_sums(sums + kBand * band(), {shares.x * factor[0], shares.y * factor[2]});
      };
      publish(tiles_.sums().query[slab()], query, reading);
      publish(tiles_.sums().written[slab()], written, writing);
      if constexpr (kErases) publish(tiles_.sums().erased[slab()], erased, erasing);
    }
    const Fragment erased = erasing * by_token(factors.beta);
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      gradients[0][block] = d_q[block] * reading;
      gradients[1][block] = d_k[block] * writing;
      if constexpr (kErases) gradients[1][block] += d_e[block] * erased;
    }
  }

  WARPVET_DEVICE void finish_keys(Strip<Fragment> (&gradients)[2]) const {
    Strip<Fragment>&d_q = gradients[0], &d_k = gradients[1];
    const auto keys = tiles_.k().slab(slab()).rows();
    cores_.multiply(1, gradients, [&](int, auto add) {
      add(0, tiles_.m().columns(), keys);
      add(1, tiles_.m().rows(), tiles_.q().slab(slab()).rows());
      if constexpr (kErases) {
        add(1, tiles_.n().columns(), keys);
        add(1, tiles_.n().rows(), keys);
      }
    });
    if (job_.problem.normalises) remove_radial_parts(d_q, d_k);
    sync_warpgroup(slab());
    WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) {
      store(tiles_.q().slab(slab()), band(), block, writer_.checked(pack(d_q[block])));
      store(tiles_.k().slab(slab()), band(), block, writer_.checked(pack(d_k[block])));
    }
  }

 private:
  /// l2norm's backward. Each half of a quad of lanes adds up one of its two tokens.
  WARPVET_DEVICE void remove_radial_parts(Strip<Fragment>& d_q, Strip<Fragment>& d_k) const {
    const int token = kBand * band() + Fragment::row(lane() & 2);
    const TokenTerms terms(tiles_, token);
    const float diagonal = tiles_.sums().diagonal[token];
    const auto remove = [&](Strip<Fragment>& gradient, Swizzled tile, float dot, float norm) {
      const float mine = dot * norm * norm;
      const float other = from_lane_xor(mine, 2);
      const Fragment along = Fragment::of([&](int at) { return ((at ^ lane()) & 2) == 0 ? mine : other; });
      WARPVET_UNROLLED (int block = 0; block < kBlocks; ++block) gradient[block] -= own(tile, block) * along;
    };
    remove(d_q, tiles_.q(), terms.query + diagonal, tiles_.factors().query_norm[token]);
    remove(d_k, tiles_.k(), terms.written + terms.beta * terms.erased + diagonal, tiles_.factors().key_norm[token]);
  }

  WARPVET_DEVICE int slab() const { return warp_ / kBlocks; }
  WARPVET_DEVICE int band() const { return warp_ % kBlocks; }
  WARPVET_DEVICE bool needs_sums() const { return kDecays || kErases || job_.problem.normalises; }
  WARPVET_DEVICE Fragment by_token(const float* values) const { return Fragment::by_row(values + kBand * band()); }
  WARPVET_DEVICE Fragment own(Swizzled tile, int block) const { return unpack(load(tile.slab(slab()), band(), block)); }

  const Job& job_;
  const BackwardTiles& tiles_;
  Cores& cores_;
  u32 warp_;
  Writer& writer_;
};

WARPVET_DEVICE void differentiate(const Job& job, const WorkItem<Direction::reverse>& item, int warp) {
  auto& all = BackwardTiles::all();
  const bool has_keys = kKeySlabs == kMostSlabs || warp < kBlocks;
  Cores cores(all.cores, warp, job.slabs);
  ValueBand band(job, item, cores.band);
  const bool makes_pairs = !kErases && warp / kBlocks == job.slabs - 1;
  if (!kErases && item.chunks() > 0) {
    const BackwardTiles first{0};
    if (makes_pairs) BackwardStep(job, first, cores, warp, band.writer).make_pairs(first);
    fence_for_async();
    cores.leave_scan(job.slabs);
  }
  cores.read_state(band);
  for (BackwardTiles tiles{0}; tiles.step < item.chunks(); ++tiles.step) {
    const BackwardStep step(job, tiles, cores, warp, band.writer);
    tiles.wait_for_keys();
    cores.reverse<Pass::results>(
        band, tiles, [&](int slab, const Strip<Packed>& kept) { step.keep_d_state(slab, kept); },
        [&](const Strip<Fragment>& d_y) { step.take_d_y(d_y); });
    fence_for_async();
    cores.leave_scan(job.slabs);
    tiles.wait(all.kept_filled);
#pragma unroll 1
    for (int matrix = warp / kBlocks; matrix < (kErases ? 2 : 1); matrix += job.slabs)
      step.weigh(kErases && matrix == 1);
    Strip<Fragment> gradients[2] = {};
    if (has_keys) step.start_keys(gradients);
    // This late, the next keys have had time to arrive.
    if (makes_pairs && tiles.step + 1 < item.chunks()) step.make_pairs({tiles.step + 1});
    fence_for_async();
    Mbarrier(all.halfway).arrive_as_warp();
    tiles.wait(all.halfway);
    if (has_keys) step.finish_keys(gradients);
    fence_for_async();
    Mbarrier(all.done).arrive_as_warp();
    cores.resume_scan(job.slabs);
  }
  cores.write_state(band);
  band.report();
}

WARPVET_DEVICE void scan_and_differentiate(const Job& job) {
  const WorkItem<Direction::reverse> item(job, Pass::results);
  if (!item.exists()) return;
  const int warps = kBlocks * job.slabs;
  if (threadIdx.x == 0) BackwardTiles::init(warps, kBlocks);
  Cores::start(BackwardTiles::all().cores, warps);
  take_roles<kBlockSlabs>(
      warps, [&](int warp) { differentiate(job, item, warp); },
      [&](Team team) { BackwardHelper(job, item, team).run(); });
}

}  // namespace warpvet::recurrence::fused
