// Moves a chunk's tiles between global and shared memory. A full chunk goes by TMA, and a team of whole warps copies a
// shorter one. That is padded with zeros, so that no kernel masks rows or sees another sequence's.
#pragma once

#include "recurrence/chunked/tiles.cuh"

namespace warpvet::recurrence::chunked {

struct Team {
  int thread, threads;
};

/// Some slabs of one head's rows.
struct Slabs {
  const TensorMap& map;
  const Rows& rows;
  int head, first, count;
  int element_bytes = 2;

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
    char* corner = static_cast<char*>(rows.data) + start * element_bytes + first * 128;
#pragma unroll 1
    for (u32 piece = team.thread; piece < count * kSlabBytes / 16; piece += team.threads) {
      const int row = piece / 8 % kChunk;
      const u32 byte = piece / (8 * kChunk) * 128 + piece % 8 * 16;
      const bool exists = row < chunk.rows;
      take(Swizzled{}.byte(row, byte), corner + (exists ? row : 0) * rows.token_stride * element_bytes + byte, exists);
    }
  }
};

/// Fills one mbarrier, at which each of the team's warps arrives.
class Loader {
 public:
  WARPVET_DEVICE Loader(const Chunk& chunk, Mbarrier filled, Team team) : chunk(chunk), filled_(filled), team_(team) {}

  WARPVET_DEVICE void bytes(int to, const char* from, int count) const {
    if (team_.thread != 0) return;
    filled_.expect(count);
    copy_bytes(to, from, count, filled_);
  }

  WARPVET_DEVICE void slabs(int to, const Slabs& slabs) const {
    if (chunk.rows < kChunk) {
      slabs.for_pieces(chunk, team_, [&](u32 at, char* from, bool exists) { copy_piece(to + at, from, exists); });
    } else if (team_.thread == 0) {
      filled_.expect(slabs.count * kSlabBytes);
      slabs.for_boxes(chunk, [&](u32 at, int4 corner) { copy_box(to + at, slabs.map, corner, filled_); });
    }
  }

  WARPVET_DEVICE void finish() const {
    if (chunk.rows < kChunk) {
      wait_for_pieces();
      fence_for_async();
    }
    filled_.arrive_as_warp();
  }

  const Chunk& chunk;

 private:
  Mbarrier filled_;
  Team team_;
};

/// Stands in for a Loader, and brings the same tiles only as far as L2, while their places are still in use.
struct Prefetcher {
  const Chunk& chunk;
  Team team;

  WARPVET_DEVICE void bytes(int, const char* from, int count) const {
    if (team.thread == 0) prefetch_bytes(from, count);
  }

  WARPVET_DEVICE void slabs(int, const Slabs& slabs) const {
    if (team.thread == 0 && chunk.rows == kChunk)
      slabs.for_boxes(chunk, [&](u32, int4 corner) { prefetch_box(slabs.map, corner); });
  }

  WARPVET_DEVICE void finish() const {}
};

/// Sends results out. The warps that wrote them have fenced.
struct Unloader {
  const Chunk& chunk;
  Team team;

  WARPVET_DEVICE void slabs(int from, const Slabs& slabs) const {
    if (chunk.rows < kChunk) {
      slabs.for_pieces(chunk, team, [&](u32 at, char* to, bool exists) {
        if (exists) *reinterpret_cast<uint4*>(to) = shared<uint4>(from + at);
      });
    } else if (team.thread == 0) {
      slabs.for_boxes(chunk, [&](u32 at, int4 corner) { store_box(from + at, slabs.map, corner); });
    }
  }

  /// Until the tiles, and whatever else the team has read, may be loaded again.
  WARPVET_DEVICE void finish() const {
    if (team.thread == 0) wait_for_boxes();
    fence_for_async();
    sync_helpers(team.threads);
  }
};

WARPVET_DEVICE Slabs all_keys(const Job& job, const TensorMap& map, const Rows& rows, int head, int element_bytes = 2) {
  return {map, rows, head, 0, job.problem.key_size * element_bytes / 128, element_bytes};
}

WARPVET_DEVICE Slabs all_values(const Job& job, const TensorMap& map, const Rows& rows, int head) {
  return {map, rows, head, 0, job.problem.value_size / kSlab};
}

template <class Mover>
WARPVET_DEVICE void load_queries_and_keys(const Job& job, const Mover& loader, int base, bool has_queries = true,
                                          bool has_keys = true) {
  const int head = job.problem.key_head(loader.chunk.head);
  if (has_queries) loader.slabs(base + job.places.q, all_keys(job, job.q, job.problem.in.q, head));
  if (has_keys) loader.slabs(base + job.places.k, all_keys(job, job.k, job.problem.in.k, head));
}

/// q and k, and g and b where they have channels.
template <class Mover>
WARPVET_DEVICE void load_key_side(const Job& job, const Mover& loader) {
  const Operands& in = job.problem.in;
  const int head = loader.chunk.head;
  load_queries_and_keys(job, loader, 0);
  if constexpr (kGate == Gate::channel) loader.slabs(job.places.g, all_keys(job, job.g, in.g, head, sizeof(float)));
  if constexpr (kErase == Erase::channel) loader.slabs(job.places.b, all_keys(job, job.b, in.b, head));
  loader.finish();
}

/// Their gradients, which have taken their places.
WARPVET_DEVICE void unload_key_side(const Job& job, const Unloader& unloader, int base = 0) {
  const Operands& to = job.d_in;
  const int head = unloader.chunk.head;
  unloader.slabs(base + job.places.q, all_keys(job, job.d_q, to.q, head));
  unloader.slabs(base + job.places.k, all_keys(job, job.d_k, to.k, head));
  if constexpr (kGate == Gate::channel) unloader.slabs(job.places.g, all_keys(job, job.d_g, to.g, head, sizeof(float)));
  if constexpr (kErase == Erase::channel) unloader.slabs(job.places.b, all_keys(job, job.d_b, to.b, head));
}

}  // namespace warpvet::recurrence::chunked
