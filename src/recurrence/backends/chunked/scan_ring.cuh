// A scan's ring of stages, and the warps that fill it.
#pragma once

#include "recurrence/backends/chunked/loader.cuh"
#include "recurrence/backends/chunked/work_item.cuh"

namespace warpvet::recurrence::chunked {

/// A place in the ring, and the chunk's tiles there.
template <Direction kDirection, Ring kRing = Ring::plain>
class Stage {
 public:
  using Storage = ScanStorage<kConfig, kDirection, kRing>;
  static_assert(sizeof(Storage) <= most_shared_bytes(kConfig));

  WARPVET_DEVICE static Storage& storage() { return shared_storage<Storage>(); }

  WARPVET_DEVICE static void init_ring(int loading_warps, int working_warps) {
    WARPVET_UNROLLED (int index = 0; index < Storage::kStages; ++index) {
      Mbarrier(storage().filled[index]).init_for_warps(loading_warps);
      if constexpr (Storage::kPrepares) Mbarrier(storage().prepared[index]).init_for_warps(loading_warps);
      if constexpr (Storage::kScanMakesPairs) Mbarrier(storage().paired[index]).init_for_warps(kBlocks);
      Mbarrier(storage().emptied[index]).init_for_warps(working_warps);
    }
  }

  WARPVET_DEVICE void advance(int steps = 1) {
    for (; steps > 0; --steps) at_.advance();
  }

  /// `reads` if the scan, or the record that it keeps, needs q.
  WARPVET_DEVICE void fill(const Job& job, const WorkItem<kDirection>& item, int step, bool reads, Team team) const {
    const Copies copies{item.chunk(step), team};
    const auto tiles = [&](const auto& mover) { load_keys(job, item, reads, mover), load_values(job, item, mover); };
    // With no stage to spare for loading, a chunk waits in L2.
    if constexpr (Storage::kStages == 1) copies.prefetch(tiles);
    constexpr int kGroups = Storage::kHelpingGroups;
    if (Storage::kPrepares && (Storage::kStages == 2 || kGroups > 1) && step + kGroups < item.chunks())
      Copies{item.chunk(step + kGroups), team.without_first_warp()}.prefetch(tiles);
    Mbarrier(storage().emptied[at_.index]).wait(at_.round - 1);
    copies.load(storage().filled[at_.index], tiles);
  }

  /// Sends the results that an earlier step left here, and fills their places for this one. Either step may be missing.
  WARPVET_DEVICE void exchange(const Job& job, const WorkItem<kDirection>& item, int step, Team team) const {
    const Copies coming{item.chunk(step), team}, leaving{item.chunk(step - Storage::kStages), team};
    const auto keys = [&](const auto& mover) { load_keys(job, item, true, mover); };
    const auto values = [&](const auto& mover) { load_values(job, item, mover); };
    const bool comes = step < item.chunks();
    // dO must wait for dY to leave, and one slab's step is too short to hide that and a read from memory.
    if (comes && job.slabs == 1) coming.prefetch(values);
    Mbarrier(storage().emptied[at_.index]).wait(at_.round - 1);
    if (comes) coming.start_to_load(storage().filled[at_.index], keys);
    if (step >= Storage::kStages) {
      leaving.unload([&](const auto& mover) {
        mover.slabs(tiles().values, value_slabs(job, job.d_y, job.d_y_rows, item.head, item.first_slab, job.slabs));
      });
      if (leads(team)) send_d_state(job, leaving.chunk, item.first_slab);
      leaving.finish_unloading();
    }
    if (comes) coming.load(storage().filled[at_.index], values);
  }

  WARPVET_DEVICE void wait_until_filled() const { Mbarrier(storage().filled[at_.index]).wait(at_.round); }
  WARPVET_DEVICE void wait_until_prepared() const { Mbarrier(storage().prepared[at_.index]).wait(at_.round); }
  WARPVET_DEVICE void wait_until_paired() const { Mbarrier(storage().paired[at_.index]).wait(at_.round); }

  // Once for each warp that has written to the stage, or worked on it.
  WARPVET_DEVICE void signal_prepared() const { hand_over(storage().prepared[at_.index]); }
  WARPVET_DEVICE void signal_paired() const { hand_over(storage().paired[at_.index]); }
  WARPVET_DEVICE void release() const { hand_over(storage().emptied[at_.index]); }

  WARPVET_DEVICE typename Storage::Stage& tiles() const { return storage().stages[at_.index]; }
  WARPVET_DEVICE const Factors& factors() const { return tiles().record.factors; }
  WARPVET_DEVICE Blocked pairs() const { return view(tiles().record.pairs); }
  WARPVET_DEVICE Blocked inverse() const { return view(tiles().record.inverse); }
  WARPVET_DEVICE auto reading() const { return keys(tiles().record.reading, tiles().q); }
  WARPVET_DEVICE auto erasing() const { return keys(tiles().record.erasing, tiles().k); }
  WARPVET_DEVICE auto writing() const { return keys(tiles().record.writing, tiles().k); }
  WARPVET_DEVICE Swizzled values() const { return view(tiles().values); }
  WARPVET_DEVICE Swizzled w() const { return view(tiles().w); }
  WARPVET_DEVICE Blocked d_state(int value_slab) const { return view(tiles().d_state).slab(value_slab * kKeySlabs); }

 private:
  template <class Mover>
  WARPVET_DEVICE void load_keys(const Job& job, const WorkItem<kDirection>& item, bool reads,
                                const Mover& loader) const {
    const Operands& in = job.problem.in;
    auto& to = tiles();
    if constexpr (!Storage::kPrepares) {
      const Record& from = record_of(job, loader.chunk);
      if (job.has_results || (kErases && !item.kIsForward)) {
        loader.bytes(&to.record, &from, Record::kBytes);
      } else if (!item.kIsForward) {
        loader.whole(to.record.factors, from.factors);
        loader.whole(to.record.reading, from.reading);
      } else {
        loader.whole(to.record.factors, from.factors);
        loader.whole(to.record.inverse, from.inverse);
        loader.whole(to.record.erasing, from.erasing);
        loader.whole(to.record.writing, from.writing);
      }
    }
    const int key_head = job.problem.key_head(item.head);
    if (reads) loader.slabs(to.q, key_slabs(job, job.q, in.q, key_head));
    if (kErases || item.kIsForward || !item.summarises) loader.slabs(to.k, key_slabs(job, job.k, in.k, key_head));
  }

  template <class Mover>
  WARPVET_DEVICE void load_values(const Job& job, const WorkItem<kDirection>& item, const Mover& loader) const {
    const Operands& in = job.problem.in;
    auto& to = tiles();
    const auto values = [&](const TensorMap& map, const Rows& rows) {
      return value_slabs(job, map, rows, item.head, item.first_slab, job.slabs);
    };
    loader.slabs(to.values, item.kIsForward ? values(job.v, in.v) : values(job.d_o, job.out.o));
    loader.slabs(to.w, values(job.w, in.w));
  }

  /// By one thread.
  WARPVET_DEVICE void send_d_state(const Job& job, const Chunk& chunk, int first_slab) const {
    WARPVET_UNROLLED (int slab = 0; slab < kBlockSlabs; ++slab) {
      if (slab >= job.slabs || first_slab + slab >= job.value_slabs) break;
      store_bytes(job.d_states + chunk.index * job.state_bytes() + (first_slab + slab) * kKeySlabs * kSlabBytes,
                  d_state(slab).address, kept_bytes(job, 0));
    }
  }

  /// A gate on each channel has decayed tiles in the record. The others use q and k as they came.
  template <class Decayed, class Raw>
  WARPVET_DEVICE static auto keys(const Decayed& decayed, const Raw& raw) {
    if constexpr (kGate == Gate::channel) {
      return view(decayed);
    } else {
      return view(raw);
    }
  }

  WARPVET_DEVICE static void hand_over(const MbarrierWord& barrier) {
    fence_for_async();
    Mbarrier(barrier).arrive_as_warp();
  }

  RingPosition<Storage::kStages> at_;
};

template <Pass kPass, Direction kDirection>
WARPVET_DEVICE void fill_stages(const Job& job, const WorkItem<kDirection>& item, Team team) {
  Stage<kDirection> stage;
  for (int step = 0; step < item.chunks(); ++step, stage.advance())
    stage.fill(job, item, step, kPass == Pass::results || !item.kIsForward, team);
}

template <Direction kDirection>
WARPVET_DEVICE void exchange_stages(const Job& job, const WorkItem<kDirection>& item, Team team) {
  using Place = Stage<kDirection, Ring::sending>;
  Place stage;
#pragma unroll 1
  for (int step = 0; step < item.chunks() + Place::Storage::kStages; ++step, stage.advance())
    stage.exchange(job, item, step, team);
}

}  // namespace warpvet::recurrence::chunked
