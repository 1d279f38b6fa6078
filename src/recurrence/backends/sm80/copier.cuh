// Moves a chunk's tiles between global and shared memory, by all the threads of a block. Rows and channels that are not
// there load as zeros, so that no kernel masks them.
#pragma once

#include "recurrence/backends/chunked/slabs.cuh"
#include "recurrence/backends/sm80/storage.hpp"
#include "recurrence/device/sm80/copies.cuh"

namespace warpvet::recurrence::sm80 {

using namespace chunked;

/// Gives each of this thread's pieces of a tile its place there, and its address in the rows if it has one. Eight lanes
/// take a row of each slab.
template <int kThreads, int kSlabs, class Take>
WARPVET_DEVICE void for_pieces(const Chunk& chunk, const Slabs& slabs, Take take) {
  constexpr int kRows = kThreads / 8;
  const int row = threadIdx.x / 8, byte = threadIdx.x % 8 * 16, in_row = slabs.first * 128 + byte;
  const Rows& rows = slabs.rows;
  const std::int64_t start =
      chunk.batch * rows.batch_stride + (chunk.first + row) * rows.token_stride + slabs.head * rows.head_stride;
  char* own = static_cast<char*>(rows.data) + start * slabs.element_bytes + in_row;
  const u32 place = Swizzled{}.byte(row, byte);
  WARPVET_UNROLLED (int later = 0; later < kChunk;
                    later += kRows, own += kRows * rows.token_stride * slabs.element_bytes) {
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) {
      const bool exists = row + later < chunk.rows && in_row + 128 * slab < slabs.channels * slabs.element_bytes;
      if (slab < slabs.count) take(place + later * 128 + slab * kSlabBytes, own + 128 * slab, exists);
    }
  }
}

/// Starts copies, which the caller commits and waits for.
template <int kThreads>
struct Copier {
  const Chunk& chunk;

  WARPVET_DEVICE void bytes(void* to, const void* from, int count) const {
    WARPVET_UNROLLED (int first = 0; first < count; first += 16 * kThreads) {
      const int at = first + 16 * threadIdx.x;
      if (at < count) copy_piece(shared_address(to) + at, static_cast<const char*>(from) + at, true);
    }
  }

  template <class T>
  WARPVET_DEVICE void whole(T& to, const T& from) const {
    bytes(&to, &from, sizeof(T));
  }

  template <int kSlabs>
  WARPVET_DEVICE void slabs(SwizzledTile<kSlabs>& tile, const Slabs& slabs) const {
    if constexpr (kSlabs == 0) return;
    const u32 to = shared_address(&tile);
    if (chunk.rows == kChunk && (slabs.first + slabs.count) * 128 <= slabs.channels * slabs.element_bytes) {
      for_pieces<kThreads, kSlabs>(chunk, slabs,
                                   [&](u32 at, const char* from, bool) { copy_piece(to + at, from, true); });
    } else {
      slabs.for_pieces(chunk, block(),
                       [&](u32 at, const char* from, bool exists) { copy_piece(to + at, from, exists); });
    }
    if (!slabs.scrubs) return;
    wait_for_pieces();
    slabs.for_pieces(chunk, block(),
                     [&](u32 at, char*, bool) { shared<uint4>(to + at) = slabs.scrubbed(shared<uint4>(to + at)); });
  }

  WARPVET_DEVICE static Team block() { return Team::of_warps(0, kThreads / 32); }
};

/// Sends results out.
template <int kThreads>
struct Unloader {
  const Chunk& chunk;

  template <int kSlabs>
  WARPVET_DEVICE void slabs(const SwizzledTile<kSlabs>& tile, const Slabs& slabs) const {
    for_pieces<kThreads, kSlabs>(chunk, slabs, [&](u32 at, char* to, bool exists) {
      if (exists) *reinterpret_cast<uint4*>(to) = shared<uint4>(shared_address(&tile) + at);
    });
  }

  template <int kSlabs>
  WARPVET_DEVICE void whole(void* to, const SwizzledTile<kSlabs>& tile) const {
    WARPVET_UNROLLED (int first = 0; first < kSlabs * kSlabBytes / 16; first += kThreads)
      static_cast<uint4*>(to)[first + threadIdx.x] = reinterpret_cast<const uint4*>(&tile)[first + threadIdx.x];
  }
};

}  // namespace warpvet::recurrence::sm80
