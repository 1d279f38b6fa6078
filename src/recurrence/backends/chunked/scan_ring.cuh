// A scan's ring of stages, and the warps that fill it.
#pragma once

#include "recurrence/backends/chunked/loader.cuh"
#include "recurrence/backends/chunked/work_item.cuh"

namespace warpvet::recurrence::chunked {

/// A place in the ring, and the chunk's tiles there.
template <Direction kDirection>
class Stage {
 public:
  using Storage = ScanStorage<kConfig, kDirection>;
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

  WARPVET_DEVICE void advance() { at_.advance(); }

  /// `reads` if the scan, or the record that it keeps, needs q.
  WARPVET_DEVICE void fill(const Job& job, const WorkItem<kDirection>& item, int step, bool reads, Team team) const {
    const Copies copies{item.chunk(step), team};
    const auto tiles = [&](const auto& mover) { load(job, item, reads, mover); };
    // With no stage to spare for loading, a chunk waits in L2.
    if constexpr (Storage::kStages == 1) copies.prefetch(tiles);
    if (Storage::kPrepares && Storage::kStages == 2 && step + 1 < item.chunks())
      Copies{item.chunk(step + 1), team.without_first_warp()}.prefetch(tiles);
    Mbarrier(storage().emptied[at_.index]).wait(at_.round - 1);
    copies.load(storage().filled[at_.index], tiles);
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

 private:
  template <class Mover>
  WARPVET_DEVICE void load(const Job& job, const WorkItem<kDirection>& item, bool reads, const Mover& loader) const {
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
    const auto values = [&](const TensorMap& map, const Rows& rows) {
      return value_slabs(job, map, rows, item.head, item.first_slab, job.slabs);
    };
    loader.slabs(to.values, item.kIsForward ? values(job.v, in.v) : values(job.d_o, job.out.o));
    loader.slabs(to.w, values(job.w, in.w));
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

}  // namespace warpvet::recurrence::chunked
