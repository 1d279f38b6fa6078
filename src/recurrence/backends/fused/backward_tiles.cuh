// The tiles of `backward`, and the warps that move them. Those that are held once are loaded as soon as the step before
// is done with them, from L2, where they were sent a step ahead.
#pragma once

#include "recurrence/backends/chunked/loader.cuh"
#include "recurrence/backends/chunked/work_item.cuh"
#include "recurrence/backends/chunked/writer.cuh"

namespace warpvet::recurrence::fused {

using namespace chunked;

static_assert(sizeof(BackwardStorage<kConfig>) <= most_shared_bytes(kConfig));

using PairedSums = PairedSumsOf<kBlockSlabs>;

/// The BackwardStorage at one step.
struct BackwardTiles {
  int step;

  WARPVET_DEVICE static BackwardStorage<kConfig>& all() { return shared_storage<BackwardStorage<kConfig>>(); }

  WARPVET_DEVICE static void init(int working_warps, int helping_warps) {
    Mbarrier(all().keys_filled[0]).init_for_warps(helping_warps);
    Mbarrier(all().keys_filled[1]).init_for_warps(helping_warps);
    Mbarrier(all().outputs_filled).init_for_warps(helping_warps);
    Mbarrier(all().kept_filled).init_for_warps(helping_warps);
    Mbarrier(all().values_filled).init_for_warps(helping_warps);
    Mbarrier(all().inverse_filled).init_for_warps(helping_warps);
    Mbarrier(all().halfway).init_for_warps(working_warps);
    Mbarrier(all().done).init_for_warps(working_warps);
  }

  WARPVET_DEVICE void wait(const MbarrierWord& barrier) const { Mbarrier(barrier).wait(step); }
  WARPVET_DEVICE void wait_for_keys() const { Mbarrier(all().keys_filled[step & 1]).wait(step / 2); }

  WARPVET_DEVICE KeySide<kKeySlabs>& keys() const { return all().keys[step & 1]; }
  WARPVET_DEVICE Factors& factors() const { return all().factors[step & 1]; }
  WARPVET_DEVICE static PairedSums& sums() { return all().sums; }
  WARPVET_DEVICE Swizzled q() const { return view(keys().q); }
  WARPVET_DEVICE Swizzled k() const { return view(keys().k); }
  WARPVET_DEVICE static Blocked m() { return view(all().m); }
  WARPVET_DEVICE static Blocked n() { return view(all().inverse); }
  WARPVET_DEVICE static auto update_terms(int slab) { return value_terms(view(all().update).slab(slab)); }

  // As a scan's Stage has them. Those that come late wait for their load.
  WARPVET_DEVICE Swizzled reading() const { return q(); }
  WARPVET_DEVICE Swizzled erasing() const { return k(); }
  WARPVET_DEVICE Swizzled writing() const { return k(); }
  WARPVET_DEVICE static Blocked pairs() { return view(all().pairs); }

  WARPVET_DEVICE Swizzled values() const {
    wait(all().outputs_filled);
    return view(all().d_o);
  }

  WARPVET_DEVICE Blocked inverse() const {
    wait(all().inverse_filled);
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
    WARPVET_UNROLLED (int slab = 0; slab < kPartSlabs; ++slab) {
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
  WARPVET_DEVICE BackwardHelper(const Job& job, const WorkItem<Direction::reverse>& item, Team team)
      : job_(job), item_(item), team_(team) {}

  WARPVET_DEVICE void run() const {
    auto& all = BackwardTiles::all();
    const int steps = item_.chunks();
    if (steps == 0) return;
    load_keys(0);
    const auto outputs = [&](const auto& mover) { load_outputs(mover); };
    const auto kept = [&](const auto& mover) { load_kept(mover); };
    const auto values = [&](const auto& mover) { load_values(mover); };
    const auto inverse = [&](const auto& mover) { load_inverse(mover); };
#pragma unroll 1
    for (int step = 0; step <= steps; ++step) {
      const BackwardTiles before{step - 1};
      const Copies coming{item_.chunk(step), team_}, leaving{item_.chunk(step - 1), team_};
      if (step > 0) before.wait(all.halfway);
      // Copies arrive in order, so each goes just ahead of those that are needed later.
      if (step < steps) coming.load(all.outputs_filled, outputs);
      if (step > 0) {
        leaving.unload([&](const auto& mover) { mover.slabs(all.v, all_values(job_.d_v, job_.d_in.v)); });
        write_token_gradients(before, leaving.chunk);
        leaving.finish_unloading();
      }
      if (step < steps) coming.load(all.values_filled, values);
      if (step > 0) before.wait(all.done);
      if (step < steps && kErases) coming.load(all.inverse_filled, inverse);
      if (step < steps) coming.load(all.kept_filled, kept);
      if (step > 0) {
        leaving.unload([&](const auto& mover) { unload_key_side(job_, mover, before.keys()); });
        leaving.finish_unloading();
      }
      if (step + 1 >= steps) continue;
      load_keys(step + 1);
      Copies{item_.chunk(step + 1), team_}.prefetch([&](const auto& mover) {
        load_outputs(mover);
        load_values(mover);
        load_inverse(mover);
        load_kept(mover);
      });
    }
  }

 private:
  /// Where K has more slabs than V, a warpgroup scans padding.
  WARPVET_DEVICE Slabs all_values(const TensorMap& map, const Rows& rows) const {
    return value_slabs(job_, map, rows, item_.head, 0, job_.slabs);
  }

  WARPVET_DEVICE void load_keys(int step) const {
    const BackwardTiles tiles{step};
    Copies{item_.chunk(step), team_}.load(tiles.all().keys_filled[step & 1], [&](const auto& mover) {
      mover.whole(tiles.factors(), record_of(job_, mover.chunk).factors);
      load_key_side(job_, mover, tiles.keys());
    });
  }

  template <class Mover>
  WARPVET_DEVICE void load_outputs(const Mover& loader) const {
    loader.slabs(BackwardTiles::all().d_o, all_values(job_.d_o, job_.out.o));
    if constexpr (kErases) loader.whole(BackwardTiles::all().pairs, record_of(job_, loader.chunk).pairs);
  }

  template <class Mover>
  WARPVET_DEVICE void load_kept(const Mover& loader) const {
    load_update(job_, loader, BackwardTiles::all().update, 0, job_.value_slabs);
    loader.bytes(BackwardTiles::all().state, job_.states + loader.chunk.index * job_.state_bytes(), job_.state_bytes());
  }

  template <class Mover>
  WARPVET_DEVICE void load_inverse(const Mover& loader) const {
    loader.whole(BackwardTiles::all().inverse, record_of(job_, loader.chunk).inverse);
  }

  template <class Mover>
  WARPVET_DEVICE void load_values(const Mover& loader) const {
    if constexpr (kErases) loader.slabs(BackwardTiles::all().v, all_values(job_.v, job_.problem.in.v));
  }

  /// The second warp takes the gate, and the last two take beta.
  WARPVET_DEVICE void write_token_gradients(const BackwardTiles& tiles, const Chunk& chunk) const {
    const PairedSums& sums = tiles.sums();
    Writer writer;
    if (kDecays && team_.thread / 32 == 1) {
      const TokenTerms even(tiles, 2 * lane()), odd(tiles, 2 * lane() + 1);
      const float overlap = lane() < kKeys / kBand ? sums.overlap[lane()] : 0.0F;
      const float first = sum_of_lanes<32>(even.entering + odd.entering + tiles.factors().decay[0] * overlap);
      writer.store_scalars(job_.d_in.g, chunk, gate_gradients(first, {even.gate_step(), odd.gate_step()}));
    } else if (const int token = team_.thread - kChunk; kErases && token >= 0) {
      float sum = TokenTerms(tiles, token).erased;
#pragma unroll 4
      for (int band = 0; band < job_.value_slabs * kBlocks; ++band) sum += sums.beta_by_value[band][token];
      writer.store_scalar(job_.d_in.b, chunk, token, sum);
    }
    writer.report(job_, chunk.sequence, chunk.head);
  }

  const Job& job_;
  const WorkItem<Direction::reverse>& item_;
  Team team_;
};

}  // namespace warpvet::recurrence::fused
