// The tiles of `backward`, and the warps that move them. Only q, k and the Factors have room to be held twice. The rest
// are loaded as soon as the step before is done with them, from L2, where they were sent a step ahead.
#pragma once

#include "recurrence/chunked/course.cuh"
#include "recurrence/chunked/kept.cuh"
#include "recurrence/chunked/writer.cuh"

namespace warpvet::recurrence::sm90 {

using namespace chunked;

struct BackwardTiles {
  const Job& job;
  int step;

  // Filled in this order.
  WARPVET_DEVICE Mbarrier keys_filled() const { return mbarrier(job, step % 2); }  ///< q, k and the Factors
  WARPVET_DEVICE Mbarrier outputs_filled() const { return mbarrier(job, 2); }      ///< dO and A
  WARPVET_DEVICE Mbarrier kept_filled() const { return mbarrier(job, 3); }         ///< U and S
  WARPVET_DEVICE Mbarrier inverse_filled() const { return mbarrier(job, 4); }      ///< T, and v or room for dv
  /// M, N, dv and the PairedSums are complete. Only q, k, M and N are still needed.
  WARPVET_DEVICE Mbarrier halfway() const { return mbarrier(job, 5); }
  WARPVET_DEVICE Mbarrier done() const { return mbarrier(job, 6); }

  WARPVET_DEVICE void init(int working_warps, int helping_warps) const {
    WARPVET_UNROLLED (int index = 0; index < 5; ++index) mbarrier(job, index).init_for_warps(helping_warps);
    halfway().init_for_warps(working_warps);
    done().init_for_warps(working_warps);
  }

  WARPVET_DEVICE int base() const { return step % 2 * job.places.stage_bytes; }
  WARPVET_DEVICE int factors_place() const { return job.places.record + step % 2 * sizeof(Factors); }
  WARPVET_DEVICE const Factors& factors() const { return shared<Factors>(factors_place()); }
  WARPVET_DEVICE PairedSums& sums() const { return shared<PairedSums>(job.places.token_sums); }
  WARPVET_DEVICE Swizzled q() const { return tile_at<Swizzled>(base() + job.places.q); }
  WARPVET_DEVICE Swizzled k() const { return tile_at<Swizzled>(base() + job.places.k); }
  WARPVET_DEVICE Blocked m() const { return tile_at<Blocked>(job.places.pair_gradients); }
  WARPVET_DEVICE Blocked n() const { return tile_at<Blocked>(job.places.inverse); }

  // As a scan's Stage has them. Those that come late wait for their load.
  WARPVET_DEVICE Swizzled reading() const { return q(); }
  WARPVET_DEVICE Swizzled erasing() const { return k(); }
  WARPVET_DEVICE Swizzled writing() const { return k(); }
  WARPVET_DEVICE Blocked pairs() const { return tile_at<Blocked>(job.places.pairs); }

  WARPVET_DEVICE Swizzled d_o() const {
    outputs_filled().wait(step);
    return tile_at<Swizzled>(job.places.d_o);
  }

  WARPVET_DEVICE Blocked inverse() const {
    inverse_filled().wait(step);
    return n();
  }
};

/// A token's sums, from the shares.
struct TokenTerms {
  float query = 0;    ///< q . dq
  float erased = 0;   ///< k . de
  float written = 0;  ///< k . c
  float beta;
  float entering;  ///< The states' part of q . dq + e . de

  /// None has the diagonal of M.
  WARPVET_DEVICE TokenTerms(const BackwardTiles& tiles, int token) : beta(kErases ? tiles.factors().beta[token] : 0) {
    const PairedSums& sums = tiles.sums();
    WARPVET_UNROLLED (int slab = 0; slab < kMostKeys / kSlab; ++slab) {
      if (slab * kSlab >= tiles.job.problem.key_size) break;
      query += sums.query[slab][token];
      written += sums.written[slab][token];
      if constexpr (kErases) erased += sums.erased[slab][token];
    }
    entering = query + beta * erased;
    query += sums.rows[0][token];
    if constexpr (kErases) erased += sums.rows[1][token];
    WARPVET_UNROLLED (int band = 0; band < kBlocks; ++band) {
      written += sums.columns[0][band][token];
      if constexpr (kErases) written += sums.columns[1][band][token];
    }
  }

  WARPVET_DEVICE float gate_step() const { return written - query - beta * erased; }
};

class BackwardHelper {
 public:
  WARPVET_DEVICE BackwardHelper(const Job& job, const Course<Direction::reverse>& course, Team team)
      : job_(job), course_(course), team_(team) {}

  WARPVET_DEVICE void run() const {
    const int steps = course_.chunks();
    if (steps == 0) return;
    load_keys(0);
#pragma unroll 1
    for (int step = 0; step <= steps; ++step) {
      const BackwardTiles tiles{job_, step}, before{job_, step - 1};
      const Chunk chunk = course_.chunk(step), last = course_.chunk(step - 1);
      const Unloader unloader{last, team_};
      if (step > 0) before.halfway().wait(before.step);
      if (step < steps) {
        load_outputs(Loader(chunk, tiles.outputs_filled(), team_));
        load_kept(Loader(chunk, tiles.kept_filled(), team_));
      }
      if (step > 0) {
        unloader.slabs(job_.places.v, all_values(job_, job_.d_v, job_.d_in.v, course_.head));
        write_token_gradients(before, last);
        unloader.finish();
        before.done().wait(before.step);
      }
      if (step < steps) load_inverse(Loader(chunk, tiles.inverse_filled(), team_));
      if (step > 0) {
        unload_key_side(job_, unloader, before.base());
        unloader.finish();
      }
      if (step + 1 >= steps) continue;
      load_keys(step + 1);
      const Chunk next = course_.chunk(step + 1);
      load_outputs(Prefetcher{next, team_});
      load_inverse(Prefetcher{next, team_});
      load_kept(Prefetcher{next, team_});
    }
  }

 private:
  WARPVET_DEVICE void load_keys(int step) const {
    const BackwardTiles tiles{job_, step};
    const Chunk chunk = course_.chunk(step);
    const Loader loader(chunk, tiles.keys_filled(), team_);
    loader.bytes(tiles.factors_place(), job_.record_of(chunk), sizeof(Factors));
    load_queries_and_keys(job_, loader, tiles.base());
    loader.finish();
  }

  template <class Mover>
  WARPVET_DEVICE void load_outputs(const Mover& loader) const {
    loader.slabs(job_.places.d_o, all_values(job_, job_.d_o, job_.out.o, course_.head));
    loader.bytes(job_.places.pairs, job_.record_of(loader.chunk) + job_.record.pairs, kSlabBytes);
    loader.finish();
  }

  template <class Mover>
  WARPVET_DEVICE void load_kept(const Mover& loader) const {
    load_update_and_state(job_, loader);
    loader.finish();
  }

  template <class Mover>
  WARPVET_DEVICE void load_inverse(const Mover& loader) const {
    if constexpr (kErases) {
      loader.bytes(job_.places.inverse, job_.record_of(loader.chunk) + job_.record.inverse, kSlabBytes);
      loader.slabs(job_.places.v, all_values(job_, job_.v, job_.problem.in.v, course_.head));
    }
    loader.finish();
  }

  /// The second warp takes the gate, and the last two take beta.
  WARPVET_DEVICE void write_token_gradients(const BackwardTiles& tiles, const Chunk& chunk) const {
    const PairedSums& sums = tiles.sums();
    Writer writer;
    if (kDecays && team_.thread / 32 == 1) {
      const TokenTerms even(tiles, 2 * lane()), odd(tiles, 2 * lane() + 1);
      const float overlap = lane() < job_.problem.key_size / kBand ? sums.overlap[lane()] : 0.0F;
      const float first = sum_of_lanes<32>(even.entering + odd.entering + tiles.factors().decay[0] * overlap);
      writer.store_gates(job_.d_in.g, chunk, first, {even.gate_step(), odd.gate_step()});
    } else if (const int token = team_.thread - kChunk; kErases && token >= 0) {
      float sum = TokenTerms(tiles, token).erased;
#pragma unroll 4
      for (int band = 0; band < job_.problem.value_size / kBand; ++band) sum += sums.beta_by_value[band][token];
      writer.store_scalar(job_.d_in.b, chunk, token, sum);
    }
    writer.report(job_, chunk.sequence, chunk.head);
  }

  const Job& job_;
  const Course<Direction::reverse>& course_;
  Team team_;
};

}  // namespace warpvet::recurrence::sm90
