// Moves a chunk's tiles between global and shared memory: by TMA, or by a team of warps where a packed sequence ends
// within the chunk, or the job scrubs. Rows and channels that are not there load as zeros, so that no kernel masks
// them.
#pragma once

#include "recurrence/backends/chunked/slabs.cuh"
#include "recurrence/backends/chunked/storage.hpp"
#include "recurrence/device/sm80/copies.cuh"
#include "recurrence/device/sm90/tma.cuh"

namespace warpvet::recurrence::chunked {

/// One thread of the team's first warp, and always the same.
WARPVET_DEVICE bool leads(Team team) { return team.warp == 0 && is_elected(); }

/// What every mover does with a tile that may have no slabs, or with one of our own that lies whole in memory.
template <class Mover>
struct TileMover {
  template <class T>
  WARPVET_DEVICE void whole(T& to, const T& from) const {
    if constexpr (sizeof(T) > 0) static_cast<const Mover*>(this)->bytes(&to, &from, sizeof(T));
  }

  template <int kSlabs>
  WARPVET_DEVICE void slabs(const SwizzledTile<kSlabs>& tile, const Slabs& slabs) const {
    if constexpr (kSlabs > 0) static_cast<const Mover*>(this)->template move<kSlabs>(shared_address(&tile), slabs);
  }
};

/// By one thread, which counts the bytes to expect.
struct BoxLoader : TileMover<BoxLoader> {
  const Chunk& chunk;
  Mbarrier filled;
  int& expected;

  WARPVET_DEVICE void bytes(void* to, const void* from, int count) const {
    expected += count;
    copy_bytes(shared_address(to), from, count, filled);
  }

  template <int kSlabs>
  WARPVET_DEVICE void move(u32 tile, const Slabs& slabs) const {
    expected += slabs.count * kSlabBytes;
    slabs.for_boxes<kSlabs>(chunk, [&](u32 at, int4 corner) { copy_box(tile + at, slabs.map, corner, filled); });
  }
};

struct PieceLoader : TileMover<PieceLoader> {
  const Chunk& chunk;
  Mbarrier filled;
  Team team;

  WARPVET_DEVICE void bytes(void* to, const void* from, int count) const {
    if (team.thread != 0) return;
    filled.expect(count);
    copy_bytes(shared_address(to), from, count, filled);
  }

  template <int kSlabs>
  WARPVET_DEVICE void move(u32 tile, const Slabs& slabs) const {
    slabs.for_pieces(chunk, team, [&](u32 at, char* from, bool exists) { copy_piece(tile + at, from, exists); });
    if (!slabs.scrubs) return;
    // Each thread scrubs the pieces that it copied.
    wait_for_pieces();
    slabs.for_pieces(chunk, team,
                     [&](u32 at, char*, bool) { shared<uint4>(tile + at) = slabs.scrubbed(shared<uint4>(tile + at)); });
  }
};

/// Brings tiles only as far as L2, while their places are still in use. By one thread.
struct Prefetcher : TileMover<Prefetcher> {
  const Chunk& chunk;

  WARPVET_DEVICE void bytes(void*, const void* from, int count) const { prefetch_bytes(from, count); }

  template <int kSlabs>
  WARPVET_DEVICE void move(u32 /*tile*/, const Slabs& slabs) const {
    slabs.for_boxes<kSlabs>(chunk, [&](u32, int4 corner) { prefetch_box(slabs.map, corner); });
  }
};

/// By one thread.
struct BoxUnloader : TileMover<BoxUnloader> {
  const Chunk& chunk;

  template <int kSlabs>
  WARPVET_DEVICE void move(u32 tile, const Slabs& slabs) const {
    slabs.for_boxes<kSlabs>(chunk, [&](u32 at, int4 corner) { store_box(tile + at, slabs.map, corner); });
  }
};

struct PieceUnloader : TileMover<PieceUnloader> {
  const Chunk& chunk;
  Team team;

  template <int kSlabs>
  WARPVET_DEVICE void move(u32 tile, const Slabs& slabs) const {
    slabs.for_pieces(chunk, team, [&](u32 at, char* to, bool exists) {
      if (exists) *reinterpret_cast<uint4*>(to) = shared<uint4>(tile + at);
    });
  }
};

/// A team's copies of one chunk. Each `tiles` is given a mover, and names the tiles to it. The kind of mover is chosen
/// once for them all, since other warps wait while a thread issues these, and every branch delays them.
struct Copies {
  Chunk chunk;
  Team team;

  /// Each of the team's warps arrives at the mbarrier.
  template <class Tiles>
  WARPVET_DEVICE void load(const MbarrierWord& filled, Tiles tiles) const {
    start_to_load(filled, tiles);
    if (!chunk.goes_by_tma) {
      wait_for_pieces();
      fence_for_async();
    }
    Mbarrier(filled).arrive_as_warp();
  }

  /// A `load` of the same mbarrier must follow.
  template <class Tiles>
  WARPVET_DEVICE void start_to_load(const MbarrierWord& filled, Tiles tiles) const {
    if (__builtin_expect(!chunk.goes_by_tma, false)) {
      tiles(PieceLoader{{}, chunk, Mbarrier(filled), team});
    } else if (leads(team)) {
      int expected = 0;
      tiles(BoxLoader{{}, chunk, Mbarrier(filled), expected});
      if (expected > 0) Mbarrier(filled).expect(expected);
    }
    __syncwarp();
  }

  template <class Tiles>
  WARPVET_DEVICE void prefetch(Tiles tiles) const {
    if (chunk.goes_by_tma && leads(team)) tiles(Prefetcher{{}, chunk});
    __syncwarp();
  }

  /// Sends results out. The warps that wrote them have fenced.
  template <class Tiles>
  WARPVET_DEVICE void unload(Tiles tiles) const {
    if (__builtin_expect(!chunk.goes_by_tma, false)) {
      tiles(PieceUnloader{{}, chunk, team});
    } else if (leads(team)) {
      tiles(BoxUnloader{{}, chunk});
    }
    __syncwarp();
  }

  /// Until the tiles, and whatever else the team has read, may be loaded again.
  WARPVET_DEVICE void finish_unloading() const {
    if (leads(team)) wait_for_bulk_stores();
    fence_for_async();
    sync(Barrier::helpers, team.threads);
  }
};

/// Starts to store a record, by one thread. It goes in the parts that later kernels load, since compute-sanitizer's
/// initcheck follows a bulk store only at its first bytes.
WARPVET_DEVICE void store_record(Record& to, const Record& from, bool with_pairs = true) {
  const auto part = [&](auto member) {
    if constexpr (sizeof(to.*member) > 0)
      store_bytes(&(to.*member), shared_address(&(from.*member)), sizeof(to.*member));
  };
  part(&Record::reading);
  part(&Record::erasing);
  part(&Record::writing);
  if (with_pairs) part(&Record::pairs);
  part(&Record::inverse);
  part(&Record::factors);
}

/// A place in a ring of stages.
template <int kStages>
struct RingPosition {
  int index = 0;
  int round = 0;

  WARPVET_DEVICE void advance() {
    if (++index < kStages) return;
    index = 0;
    ++round;
  }
};

/// A block has four warps for each slab of V, and four that help.
inline constexpr int kMostThreads = kWarpgroup * (kBlockSlabs + 1);
inline constexpr int kResidentBlocks = kConfig.is_narrow() ? 2 : 1;

}  // namespace warpvet::recurrence::chunked

#define WARPVET_KERNEL(name) \
  extern "C" __global__ __launch_bounds__(kMostThreads, kResidentBlocks) void name(const __grid_constant__ Job job)
