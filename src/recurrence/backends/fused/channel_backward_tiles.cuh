// The tiles of `backward` for a gate on each channel, and the warps that move them.
//
// They would not all fit at once. So two banks of four places change parts at every step, and a tile is loaded, from
// L2, as soon as the one before it is spent:
//
//                 the scan                     the large products       the key gradients
//   near bank     k*R | q*E | e*E | A, T       q | k | g | g coming     q | k | g | g, and then their gradients
//   far bank      v   | dY  | w   | U coming   dv | dY | M, N | U       the next k*R | q*E | M, N | the next A, T
//
// Where b has channels it needs that last place. Then A and T change places with e*E, and come later.
#pragma once

#include "recurrence/backends/chunked/gradient_steps.cuh"
#include "recurrence/backends/chunked/loader.cuh"
#include "recurrence/backends/chunked/work_item.cuh"

namespace warpvet::recurrence::fused {

using namespace chunked;

static_assert(sizeof(ChannelBackwardStorage<kConfig>) <= kMostSharedBytes);

/// The ChannelBackwardStorage at one step.
struct ChannelBackwardTiles {
  static constexpr bool kHasGates = kErase == Erase::channel;
  static constexpr int kGateSlabs = kHasGates ? kMostSlabs : 0;

  int step;

  WARPVET_DEVICE static auto& all() { return shared_storage<ChannelBackwardStorage<kConfig>>(); }

  WARPVET_DEVICE static void init(int working_warps, int helping_warps) {
    for (MbarrierWord* word = &all().first_filled; word <= &all().done; ++word)
      Mbarrier(*word).init_for_warps(word < &all().scanned ? helping_warps : working_warps);
  }

  WARPVET_DEVICE void wait(const MbarrierWord& barrier) const { Mbarrier(barrier).wait(step); }

  template <class Tile>
  WARPVET_DEVICE Tile& near(int place) const {
    return reinterpret_cast<Tile&>(all().banks[step & 1][place]);
  }

  template <class Tile>
  WARPVET_DEVICE Tile& far(int place) const {
    return reinterpret_cast<Tile&>(all().banks[~step & 1][place]);
  }

  WARPVET_DEVICE Factors& factors() const { return all().factors[step & 1]; }
  WARPVET_DEVICE auto& writing_tile() const { return near<SwizzledTile<kKeySlabs>>(0); }
  WARPVET_DEVICE auto& reading_tile() const { return near<SwizzledTile<kKeySlabs>>(1); }
  WARPVET_DEVICE auto& pair_tiles() const { return near<BlockedTile<kErases ? 2 : 1>>(kHasGates ? 2 : 3); }
  WARPVET_DEVICE auto& erasing_tile() const { return near<SwizzledTile<kErases ? kKeySlabs : 0>>(kHasGates ? 3 : 2); }
  WARPVET_DEVICE auto& q() const { return near<SwizzledTile<kKeySlabs>>(0); }
  WARPVET_DEVICE auto& k() const { return near<SwizzledTile<kKeySlabs>>(1); }
  WARPVET_DEVICE auto& g() const { return near<SwizzledTile<2 * kKeySlabs>>(2); }
  WARPVET_DEVICE auto& v() const { return far<SwizzledTile<kMostSlabs>>(0); }
  WARPVET_DEVICE auto& d_y() const { return far<SwizzledTile<kMostSlabs>>(1); }
  WARPVET_DEVICE auto& w() const { return far<SwizzledTile<kGateSlabs>>(2); }
  WARPVET_DEVICE auto& update() const { return far<UpdateTile<kConfig, kMostSlabs>>(3); }
  WARPVET_DEVICE auto& b() const { return far<SwizzledTile<kGateSlabs>>(3); }

  WARPVET_DEVICE KeyBandTiles key_tiles() const {
    return {view(q()), view(k()), view(g()), view(b()), view(far<BlockedTile<2>>(2)), factors(), all().sums};
  }

  // As a scan's Stage has them. Those that come late wait for their load.
  WARPVET_DEVICE Swizzled reading() const { return view(reading_tile()); }
  WARPVET_DEVICE Swizzled erasing() const { return view(erasing_tile()); }
  WARPVET_DEVICE Swizzled writing() const { return view(writing_tile()); }
  WARPVET_DEVICE Blocked pairs() const { return view(pair_tiles()); }

  WARPVET_DEVICE Swizzled values() const {
    if constexpr (kHasGates) wait(all().second_filled);
    return view(all().d_o);
  }

  WARPVET_DEVICE Blocked inverse() const {
    wait(kHasGates ? all().values_filled : all().second_filled);
    return pairs().slab(1);
  }
};

class ChannelBackwardHelper {
 public:
  WARPVET_DEVICE ChannelBackwardHelper(const Job& job, const WorkItem<Direction::reverse>& item, Team team)
      : job_(job), item_(item), team_(team) {}

  /// A turn of the loop starts when the large products of the step before are done.
  WARPVET_DEVICE void run() const {
    auto& all = ChannelBackwardTiles::all();
    const int steps = item_.chunks();
#pragma unroll 1
    for (int step = 0; step <= steps; ++step) {
      const ChannelBackwardTiles tiles{step}, before{step - 1};
      const Copies copies{item_.chunk(step), team_}, leaving{item_.chunk(step - 1), team_};
      const auto second = [&](const auto& mover) { load_second(tiles, mover); };
      const auto given = [&](const auto& mover) { load_values(tiles, mover); };
      const auto state = [&](const auto& mover) { load_state(tiles, mover); };
      const auto update = [&](const auto& mover) { load_update(job_, mover, tiles.update(), 0, job_.value_slabs); };
      const auto keys = [&](const auto& mover) { load_keys(tiles, mover); };
      const auto erasers = [&](const auto& mover) { load_erasers(tiles, mover); };
      if (step < steps) {
        copies.load(all.first_filled, [&](const auto& mover) { load_first(tiles, mover); });
        copies.prefetch([&](const auto& mover) { second(mover), given(mover); });
      }
      if (step > 0) before.wait(all.done);
      if (step < steps) copies.prefetch([&](const auto& mover) { state(mover), update(mover); });
      if (step < steps && kErases) copies.load(all.second_filled, second);
      if (step > 0) unload_keys(before, leaving);
      if (step < steps && !kHasGates) copies.load(all.values_filled, given);
      if (step < steps && !kHasGates) copies.start_to_load(all.kept_filled, state);
      if (step > 0) unload_gates(before, leaving);
      if (step == steps) break;
      if constexpr (kHasGates) {
        copies.load(all.values_filled, given);
        copies.start_to_load(all.kept_filled, state);
      }
      copies.load(all.kept_filled, update);
      copies.prefetch([&](const auto& mover) { keys(mover), erasers(mover); });
      tiles.wait(all.scanned);
      copies.unload([&](const auto& mover) {
        mover.slabs(tiles.v(), values(job_.d_v, job_.d_in.v));
        mover.slabs(tiles.w(), values(job_.d_w, job_.d_in.w));
      });
      copies.load(all.keys_filled, keys);
      copies.finish_unloading();
      if constexpr (kHasGates) Mbarrier(all.values_sent).arrive_as_warp();
      tiles.wait(all.multiplied);
      if constexpr (kHasGates) copies.load(all.erasers_filled, erasers);
    }
  }

 private:
  static constexpr bool kHasGates = ChannelBackwardTiles::kHasGates;

  /// Where K has more slabs than V, a warpgroup scans padding.
  WARPVET_DEVICE Slabs values(const TensorMap& map, const Rows& rows) const {
    return value_slabs(job_, map, rows, item_.head, 0, job_.slabs);
  }

  WARPVET_DEVICE Slabs gates(const TensorMap& map, const Rows& rows) const {
    return key_slabs(job_, map, rows, item_.head, 0, kKeySlabs, sizeof(float));
  }

  template <class Mover>
  WARPVET_DEVICE void load_first(const ChannelBackwardTiles& tiles, const Mover& loader) const {
    const Record& record = record_of(job_, loader.chunk);
    loader.whole(tiles.factors(), record.factors);
    loader.whole(tiles.writing_tile(), record.writing);
    loader.whole(tiles.reading_tile(), record.reading);
    loader.slabs(tiles.all().d_o, values(job_.d_o, job_.out.o));
    if constexpr (!kHasGates) load_pairs(tiles, loader);
  }

  /// T follows A in the record.
  template <class Mover>
  WARPVET_DEVICE void load_pairs(const ChannelBackwardTiles& tiles, const Mover& loader) const {
    loader.bytes(&tiles.pair_tiles(), &record_of(job_, loader.chunk).pairs, sizeof tiles.pair_tiles());
  }

  template <class Mover>
  WARPVET_DEVICE void load_second(const ChannelBackwardTiles& tiles, const Mover& loader) const {
    if constexpr (kHasGates) load_pairs(tiles, loader);
    if constexpr (!kHasGates) loader.whole(tiles.erasing_tile(), record_of(job_, loader.chunk).erasing);
  }

  template <class Mover>
  WARPVET_DEVICE void load_values(const ChannelBackwardTiles& tiles, const Mover& loader) const {
    if constexpr (kHasGates) loader.whole(tiles.erasing_tile(), record_of(job_, loader.chunk).erasing);
    if constexpr (kErases) loader.slabs(tiles.v(), values(job_.v, job_.problem.in.v));
    loader.slabs(tiles.w(), values(job_.w, job_.problem.in.w));
  }

  template <class Mover>
  WARPVET_DEVICE void load_state(const ChannelBackwardTiles& tiles, const Mover& loader) const {
    loader.bytes(tiles.all().state, job_.states + loader.chunk.index * job_.state_bytes(), job_.state_bytes());
  }

  template <class Mover>
  WARPVET_DEVICE void load_keys(const ChannelBackwardTiles& tiles, const Mover& loader) const {
    const Operands& in = job_.problem.in;
    loader.slabs(tiles.g(), gates(job_.g, in.g));
    loader.slabs(tiles.q(), key_slabs(job_, job_.q, in.q, job_.problem.key_head(item_.head)));
    loader.slabs(tiles.k(), key_slabs(job_, job_.k, in.k, job_.problem.key_head(item_.head)));
  }

  template <class Mover>
  WARPVET_DEVICE void load_erasers(const ChannelBackwardTiles& tiles, const Mover& loader) const {
    loader.slabs(tiles.b(), key_slabs(job_, job_.b, job_.problem.in.b, item_.head));
  }

  WARPVET_DEVICE void unload_keys(const ChannelBackwardTiles& tiles, const Copies& copies) const {
    const Operands& to = job_.d_in;
    const Chunk& chunk = copies.chunk;
    copies.unload([&](const auto& mover) {
      mover.slabs(tiles.q(), key_slabs(job_, job_.d_q, to.q, item_.head));
      mover.slabs(tiles.k(), key_slabs(job_, job_.d_k, to.k, item_.head));
    });
    if (const int token = team_.thread - kChunk; kErase == Erase::scalar && token >= 0) {
      Writer writer;
      float sum = sum_of_bands(tiles.all().sums.beta, token);
#pragma unroll 4
      for (int band = 0; band < job_.value_slabs * kBlocks; ++band) sum += tiles.all().beta_by_value[band][token];
      writer.store_scalar(to.b, chunk, token, sum);
      writer.report(job_, chunk.sequence, chunk.head);
    }
    // v and dY take these two places, and need not wait for dg.
    if constexpr (!kHasGates) copies.finish_unloading();
  }

  WARPVET_DEVICE void unload_gates(const ChannelBackwardTiles& tiles, const Copies& copies) const {
    copies.unload([&](const auto& mover) {
      mover.slabs(tiles.g(), gates(job_.d_g, job_.d_in.g));
      mover.slabs(tiles.b(), key_slabs(job_, job_.d_b, job_.d_in.b, item_.head));
    });
    copies.finish_unloading();
  }

  const Job& job_;
  const WorkItem<Direction::reverse>& item_;
  Team team_;
};

}  // namespace warpvet::recurrence::fused
