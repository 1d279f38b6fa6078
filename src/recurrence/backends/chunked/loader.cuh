// Moves a chunk's tiles between global and shared memory: by TMA, or by a team of warps where a packed sequence ends
// within the chunk, or the job scrubs. Rows and channels that are not there load as zeros, so that no kernel masks
// them.
#pragma once

#include "recurrence/backends/chunked/job.hpp"
#include "recurrence/backends/chunked/storage.hpp"
#include "recurrence/device/sm90/tma.cuh"
#include "recurrence/math/finite.cuh"
#include "recurrence/math/tiles.cuh"

namespace warpvet::recurrence::chunked {

/// Some slabs of one head's rows.
struct Slabs {
  const TensorMap& map;
  const Rows& rows;
  int channels;  ///< That the rows have.
  int head, first, count;
  int element_bytes;  ///< Only a gate has four.
  bool scrubs;

  WARPVET_DEVICE Slabs unscrubbed() const { return {map, rows, channels, head, first, count, element_bytes, false}; }

  template <class Take>
  WARPVET_DEVICE void for_boxes(const Chunk& chunk, Take take) const {
#pragma unroll 1
    for (int slab = 0; slab < count; ++slab)
      take(slab * kSlabBytes, int4{(first + slab) * 128 / element_bytes, head, chunk.first, chunk.batch});
  }

  /// Gives each piece of 16 bytes in a tile its address in the rows, if it has one.
  template <class Take>
  WARPVET_DEVICE void for_pieces(const Chunk& chunk, Team team, Take take) const {
    const std::int64_t start =
        chunk.batch * rows.batch_stride + chunk.first * rows.token_stride + head * rows.head_stride;
    char* corner = static_cast<char*>(rows.data) + start * element_bytes;
#pragma unroll 1
    for (u32 piece = team.thread; piece < count * kSlabBytes / 16; piece += team.threads) {
      const int row = piece / 8 % kChunk;
      const u32 byte = piece / (8 * kChunk) * 128 + piece % 8 * 16;
      const int in_row = first * 128 + byte;
      const bool exists = row < chunk.rows && in_row < channels * element_bytes;
      take(Swizzled{}.byte(row, byte), corner + (exists ? row * rows.token_stride * element_bytes + in_row : 0),
           exists);
    }
  }
};

/// `first` and `count` are slabs of 64 channels, which in fp32 take two slabs each.
WARPVET_DEVICE Slabs key_slabs(const Job& job, const TensorMap& map, const Rows& rows, int head, int first = 0,
                               int count = kKeySlabs, int element_bytes = 2) {
  return {map,           rows,        job.problem.key_size, head, first * element_bytes / 2, count * element_bytes / 2,
          element_bytes, job.scrubs()};
}

WARPVET_DEVICE Slabs value_slabs(const Job& job, const TensorMap& map, const Rows& rows, int head, int first,
                                 int count) {
  return {map, rows, job.problem.value_size, head, first, count, sizeof(Half), job.scrubs()};
}

WARPVET_DEVICE Record& record_of(const Job& job, const Chunk& chunk) {
  return static_cast<Record*>(job.records)[chunk.index];
}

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
    const auto clean = [&](u32 word) {
      return slabs.element_bytes == sizeof(Half) ? finite_or_zero(word)
                                                 : __float_as_uint(gate_or_zero(__uint_as_float(word)));
    };
    wait_for_pieces();
    slabs.for_pieces(chunk, team_, [&](u32 at, char*, bool) {
      const uint4 piece = shared<uint4>(tile + at);
      shared<uint4>(tile + at) = {clean(piece.x), clean(piece.y), clean(piece.z), clean(piece.w)};
    });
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

/// q and k, and g and b where they have channels, from slab `first`.
template <class Mover, int kSlabs>
WARPVET_DEVICE void load_key_side(const Job& job, const Mover& loader, KeySide<kSlabs>& to, int first = 0) {
  const Operands& in = job.problem.in;
  const int head = loader.chunk.head;
  loader.slabs(to.q, key_slabs(job, job.q, in.q, job.problem.key_head(head), first, kSlabs));
  loader.slabs(to.k, key_slabs(job, job.k, in.k, job.problem.key_head(head), first, kSlabs));
  loader.slabs(to.g, key_slabs(job, job.g, in.g, head, first, kSlabs, sizeof(float)));
  loader.slabs(to.b, key_slabs(job, job.b, in.b, head, first, kSlabs));
  loader.finish();
}

/// Their gradients, which have taken their places.
template <int kSlabs>
WARPVET_DEVICE void unload_key_side(const Job& job, const Unloader& unloader, const KeySide<kSlabs>& from,
                                    int first = 0) {
  const Operands& to = job.d_in;
  const int head = unloader.chunk.head;
  unloader.slabs(from.q, key_slabs(job, job.d_q, to.q, head, first, kSlabs));
  unloader.slabs(from.k, key_slabs(job, job.d_k, to.k, head, first, kSlabs));
  unloader.slabs(from.g, key_slabs(job, job.d_g, to.g, head, first, kSlabs, sizeof(float)));
  unloader.slabs(from.b, key_slabs(job, job.d_b, to.b, head, first, kSlabs));
}

template <class Mover, int kSlabs>
WARPVET_DEVICE void load_update(const Job& job, const Mover& loader, BlockedTile<kSlabs>& to, int first, int count) {
  loader.bytes(&to, job.updates + loader.chunk.index * job.update_bytes() + first * kSlabBytes, count * kSlabBytes);
}

template <class Mover, int kSlabs>
WARPVET_DEVICE void load_update(const Job& job, const Mover& loader, SwizzledTile<kSlabs>& to, int first, int count) {
  loader.slabs(to, value_slabs(job, job.v, job.problem.in.v, loader.chunk.head, first, count));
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
