// Moves a chunk's tiles between global and shared memory: by TMA, or by a team of warps where a packed sequence ends
// within the chunk, or the job scrubs. Rows and channels that are not there load as zeros, so that no kernel masks
// them.
#pragma once

#include "recurrence/backends/chunked/slabs.cuh"
#include "recurrence/backends/chunked/storage.hpp"
#include "recurrence/device/sm80/copies.cuh"
#include "recurrence/device/sm90/tma.cuh"

namespace warpvet::recurrence::chunked {

/// Fills one mbarrier, at which each of the team's warps arrives.
class Loader {
 public:
  WARPVET_DEVICE Loader(const Chunk& chunk, const MbarrierWord& filled, Team team)
      : chunk(chunk), filled_(filled), team_(team) {}

  WARPVET_DEVICE void bytes(void* to, const void* from, int count) const {
    if (team_.thread != 0) return;
    filled_.expect(count);
    copy_bytes(shared_address(to), from, count, filled_);
  }

  template <class T>
  WARPVET_DEVICE void whole(T& to, const T& from) const {
    if constexpr (sizeof(T) > 0) bytes(&to, &from, sizeof(T));
  }

  template <int kSlabs>
  WARPVET_DEVICE void slabs(SwizzledTile<kSlabs>& tile, const Slabs& slabs) const {
    if constexpr (kSlabs == 0) return;
    const u32 to = shared_address(&tile);
    if (!chunk.goes_by_tma) {
      slabs.for_pieces(chunk, team_, [&](u32 at, char* from, bool exists) { copy_piece(to + at, from, exists); });
      if (slabs.scrubs) scrub(to, slabs);
    } else if (team_.thread == 0) {
      filled_.expect(slabs.count * kSlabBytes);
      slabs.for_boxes(chunk, [&](u32 at, int4 corner) { copy_box(to + at, slabs.map, corner, filled_); });
    }
  }

  WARPVET_DEVICE void finish() const {
    if (!chunk.goes_by_tma) {
      wait_for_pieces();
      fence_for_async();
    }
    filled_.arrive_as_warp();
  }

  const Chunk& chunk;

 private:
  /// Each thread takes the pieces that it copied.
  WARPVET_DEVICE void scrub(u32 tile, const Slabs& slabs) const {
    wait_for_pieces();
    slabs.for_pieces(chunk, team_,
                     [&](u32 at, char*, bool) { shared<uint4>(tile + at) = slabs.scrubbed(shared<uint4>(tile + at)); });
  }

  Mbarrier filled_;
  Team team_;
};

/// Stands in for a Loader, and brings the same tiles only as far as L2, while their places are still in use.
struct Prefetcher {
  const Chunk& chunk;
  Team team;

  WARPVET_DEVICE void bytes(void*, const void* from, int count) const {
    if (team.thread == 0) prefetch_bytes(from, count);
  }

  template <class T>
  WARPVET_DEVICE void whole(T& to, const T& from) const {
    if constexpr (sizeof(T) > 0) bytes(&to, &from, sizeof(T));
  }

  WARPVET_DEVICE void slabs(const Slabs& slabs) const {
    if (team.thread == 0 && chunk.goes_by_tma)
      slabs.for_boxes(chunk, [&](u32, int4 corner) { prefetch_box(slabs.map, corner); });
  }

  template <int kSlabs>
  WARPVET_DEVICE void slabs(SwizzledTile<kSlabs>&, const Slabs& wanted) const {
    if constexpr (kSlabs > 0) slabs(wanted);
  }

  WARPVET_DEVICE void finish() const {}
};

/// Sends results out. The warps that wrote them have fenced.
struct Unloader {
  const Chunk& chunk;
  Team team;

  template <int kSlabs>
  WARPVET_DEVICE void slabs(const SwizzledTile<kSlabs>& tile, const Slabs& slabs) const {
    if constexpr (kSlabs == 0) return;
    const u32 from = shared_address(&tile);
    if (!chunk.goes_by_tma) {
      slabs.for_pieces(chunk, team, [&](u32 at, char* to, bool exists) {
        if (exists) *reinterpret_cast<uint4*>(to) = shared<uint4>(from + at);
      });
    } else if (team.thread == 0) {
      slabs.for_boxes(chunk, [&](u32 at, int4 corner) { store_box(from + at, slabs.map, corner); });
    }
  }

  /// Until the tiles, and whatever else the team has read, may be loaded again.
  WARPVET_DEVICE void finish() const {
    if (team.thread == 0) wait_for_bulk_stores();
    fence_for_async();
    sync(Barrier::helpers, team.threads);
  }
};

/// Starts to store a record, by one thread. It goes in the parts that later kernels load, since compute-sanitizer's
/// initcheck follows a bulk store only at its first bytes.
WARPVET_DEVICE void store_record(Record& to, const Record& from) {
  const auto part = [&](auto member) {
    if constexpr (sizeof(to.*member) > 0)
      store_bytes(&(to.*member), shared_address(&(from.*member)), sizeof(to.*member));
  };
  part(&Record::reading);
  part(&Record::erasing);
  part(&Record::writing);
  part(&Record::pairs);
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

}  // namespace warpvet::recurrence::chunked

/// A block has at most eight warps that work on bands, and four that help.
#define WARPVET_KERNEL(name) extern "C" __global__ __launch_bounds__(384, 1) void name(const __grid_constant__ Job job)
