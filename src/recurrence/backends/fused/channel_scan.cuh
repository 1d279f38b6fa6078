// channel_scan: `prepare` and the forward scan as one kernel, for a gate on each channel. A block for each sequence and
// head, with all of V. The equations are those of math/record.cuh and scan.cuh.
//
// A record is made in place: q, k and b are loaded where their decayed tiles will be. Only so is there room for two.
//
// Warps:  a warpgroup for each slab of V, and one that makes the records. That one has the most to do, so the others
//         also load, and the first of them inverts:
//
//           helpers   decays and pairs: 1                     | A, L: 1 | decays and pairs: 2
//           workers   T: 0 | scan: 0 | v: 1 and q, k, b: 2 in | g: 2 in | T: 1 | scan: 1 | v: 2 and q, k, b: 3 in
//
// Global: writes O if there are rows for it, and for a backward the records, and S^T and U^T of each chunk.
#pragma once

#include "recurrence/backends/fused/scan.cuh"

namespace warpvet::recurrence::fused {

static_assert(sizeof(ChannelScanStorage<kConfig>) <= kMostSharedBytes);

/// The ChannelScanStorage at one step, as a scan's Stage has it.
struct ChannelTiles {
  int step;

  WARPVET_DEVICE static auto& all() { return shared_storage<ChannelScanStorage<kConfig>>(); }

  WARPVET_DEVICE Record& record() const { return all().records[step & 1]; }
  WARPVET_DEVICE Mbarrier prepared() const { return Mbarrier(all().prepared[step & 1]); }

  WARPVET_DEVICE const Factors& factors() const { return record().factors; }
  WARPVET_DEVICE Blocked pairs() const { return view(record().pairs); }
  WARPVET_DEVICE Blocked inverse() const { return view(record().inverse); }
  WARPVET_DEVICE Swizzled reading() const { return {shared_address(&record().reading)}; }
  WARPVET_DEVICE Swizzled erasing() const { return {shared_address(&record().erasing)}; }
  WARPVET_DEVICE Swizzled writing() const { return {shared_address(&record().writing)}; }
  /// Afresh, since a worker has no register to hold an address in it from step to step.
  WARPVET_DEVICE static Swizzled values() { return {afresh(shared_address(&all().values))}; }
  WARPVET_DEVICE static Swizzled w() { return view(all().w); }

  template <class Mover>
  WARPVET_DEVICE void load_keys(const Job& job, const Mover& loader) const {
    const Operands& in = job.problem.in;
    const int head = loader.chunk.head;
    loader.slabs(record().reading, key_slabs(job, job.q, in.q, job.problem.key_head(head)));
    loader.slabs(record().writing, key_slabs(job, job.k, in.k, job.problem.key_head(head)));
    if constexpr (kErase == Erase::channel) loader.slabs(record().erasing, key_slabs(job, job.b, in.b, head));
  }

  template <class Mover>
  WARPVET_DEVICE static void load_gates(const Job& job, const Mover& loader) {
    loader.slabs(all().g, key_slabs(job, job.g, job.problem.in.g, loader.chunk.head, 0, kKeySlabs, sizeof(float)));
  }

  template <class Mover>
  WARPVET_DEVICE static void load_values(const Job& job, const Mover& loader) {
    loader.slabs(all().values, value_slabs(job, job.v, job.problem.in.v, loader.chunk.head, 0, job.slabs));
    loader.slabs(all().w, value_slabs(job, job.w, job.problem.in.w, loader.chunk.head, 0, job.slabs));
  }
};

WARPVET_DEVICE void prepare_channels(const Job& job, const WorkItem<Direction::forward>& item) {
  auto& all = ChannelTiles::all();
  const int band = warp_index() % kBlocks;
  // The reduction gives it a uniform register. The pairs need all the others.
  const int chunks = __reduce_max_sync(kAllLanes, item.chunks());
#pragma unroll 1
  for (ChannelTiles tiles{0}; tiles.step < chunks; ++tiles.step) {
    Record& record = tiles.record();
    Mbarrier(all.keys_filled).wait(tiles.step);
    measure_norms(record.factors, tiles.reading(), tiles.writing(), job.problem.normalises);
    const DecayedTiles decayed{tiles.reading(), tiles.writing(), tiles.erasing(), view(all.g), record.factors.decay};
    const PairSums sums = ChannelPairs(all.exchanges, band).add(decayed, kKeys).sums();
    fence_for_async();
    Mbarrier(all.gates_read).arrive_as_warp();
    if (const int token = thread_in_warpgroup(); token < kChunk)
      derive_factors(record.factors, record.factors, token, kChunk, job.problem.scale);
    // Afresh, so that the addresses of these stores are not held through the pairs.
    const int own = static_cast<int>(afresh(band));
    store_pairs(record.pairs.bytes, record.factors, own, sums.reading, job.problem.scale);
    if constexpr (kErases) {
      Mbarrier(all.inverted).wait(tiles.step - 1);
      publish_erasures(record.factors, own, sums.erasing, *all.erasures);
    }
    fence_for_async();
    tiles.prepared().arrive_as_warp();
  }
}

WARPVET_DEVICE void load_and_scan(const Job& job, const WorkItem<Direction::forward>& item, int warp) {
  auto& all = ChannelTiles::all();
  Cores cores(all.cores, warp, job.slabs);
  ValueBand band(job, item, cores.band);
  cores.read_state(band);
#pragma unroll 1
  for (ChannelTiles tiles{-1}; tiles.step < item.chunks(); ++tiles.step) {
    // Counted from the last, since the first warps have the inverse to make.
    const Team team = Team::of_warps(0, kBlocks * job.slabs).reversed();
    const Chunk chunk = item.chunk(tiles.step);
    const auto values = [&](const auto& mover) { tiles.load_values(job, mover); };
    const auto gates = [&](const auto& mover) { tiles.load_gates(job, mover); };
    if (tiles.step >= 0) Copies{chunk, team}.load(all.values_filled, values);
    Mbarrier(all.keys_filled).wait(tiles.step);
    if (const ChannelTiles next{tiles.step + 1}; next.step < item.chunks()) {
      const Copies coming{item.chunk(next.step), team};
      const auto keys = [&](const auto& mover) { next.load_keys(job, mover); };
      coming.start_to_load(all.keys_filled, keys);
      // By the second warp, so that the first need not issue these too.
      const Team second = team.without_first_warp();
      Copies{coming.chunk, second}.prefetch(values);
      if (next.step + 1 < item.chunks())
        Copies{item.chunk(next.step + 1), second}.prefetch([&](const auto& mover) { keys(mover), gates(mover); });
      // By the third, since the helpers have no registers to hold them.
      if (warp == kBlocks * job.slabs - 3) {
        publish_scalars(next.record().factors, scrubbed(job, read_scalars(job, coming.chunk)));
        fence_for_async();
      }
      Mbarrier(all.gates_read).wait(tiles.step);
      coming.load(all.keys_filled, gates);
    }
    if (tiles.step < 0) continue;
    tiles.prepared().wait(tiles.step / 2);
    if constexpr (kErases) {
      if (warp < kBlocks) {
        invert(warp, *all.erasures, tiles.record().inverse.bytes, Barrier::first_warpgroup);
        fence_for_async();
        Mbarrier(all.inverted).arrive_as_warp();
      }
      Mbarrier(all.inverted).wait(tiles.step);
    }
    Mbarrier(all.values_filled).wait(tiles.step);
    const bool stores_records = job.records != nullptr && leads(team);
    if (stores_records) store_record(record_of(job, chunk), tiles.record());
    __syncwarp();
    const bool writes = job.out.o.data != nullptr;
    Strip<Packed> pieces{};
    cores.forward<Pass::results, kErases>(
        job, band, chunk, tiles, [] {},
        [&](const Strip<Fragment>& o) {
          if (writes) pieces = band.turn(o, tiles);
        });
    if (stores_records) wait_for_bulk_stores();
    fence_for_async();
    Mbarrier(all.scanned).arrive_as_warp();
    if (writes) band.write(pieces, chunk);
    Mbarrier(all.scanned).wait(tiles.step);
  }
  cores.write_state(band);
  band.report();
}

WARPVET_DEVICE void prepare_and_scan(const Job& job) {
  const auto find_item = [&] { return WorkItem<Direction::forward>(job, Pass::results); };
  if (!find_item().exists()) return;
  const int bands = kBlocks * job.slabs;
  if (auto& all = ChannelTiles::all(); threadIdx.x == 0) {
    Mbarrier(all.keys_filled).init_for_warps(bands);
    Mbarrier(all.values_filled).init_for_warps(bands);
    Mbarrier(all.scanned).init_for_warps(bands);
    Mbarrier(all.gates_read).init_for_warps(kBlocks);
    Mbarrier(all.inverted).init_for_warps(kBlocks);
    Mbarrier(all.prepared[0]).init_for_warps(kBlocks);
    Mbarrier(all.prepared[1]).init_for_warps(kBlocks);
  }
  Cores::start(ChannelTiles::all().cores, bands);
  // Blackwell's workers hold their state in tensor memory, and so need no more registers than the helpers.
  take_roles<kBlockSlabs, kArchitecture == Architecture::sm90 ? 152 : 168>(
      bands, [&](int warp) { load_and_scan(job, find_item(), warp); },
      [&](Team) { prepare_channels(job, find_item()); });
}

}  // namespace warpvet::recurrence::fused
