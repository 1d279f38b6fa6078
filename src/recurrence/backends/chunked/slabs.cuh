// Where a chunk's tiles lie in global memory.
#pragma once

#include "recurrence/backends/chunked/job.hpp"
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

  /// There is at least one slab, and at most `kSlabs`.
  template <int kSlabs, class Take>
  WARPVET_DEVICE void for_boxes(const Chunk& chunk, Take take) const {
    WARPVET_UNROLLED (int slab = 0; slab < kSlabs; ++slab) {
      if (slab == 0 || slab < count)
        take(slab * kSlabBytes, int4{(first + slab) * (128 / element_bytes), head, chunk.first, chunk.batch});
    }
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

  /// A piece with zeros for what is not finite.
  WARPVET_DEVICE uint4 scrubbed(uint4 piece) const {
    const auto clean = [&](u32 word) {
      return element_bytes == sizeof(Half) ? finite_or_zero(word)
                                           : __float_as_uint(gate_or_zero(__uint_as_float(word)));
    };
    return {clean(piece.x), clean(piece.y), clean(piece.z), clean(piece.w)};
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

/// Of one part of K in a kept state's slab of V. The padding of K comes last, and is left out.
WARPVET_DEVICE int kept_bytes(const Job& job, int first_key_slab) {
  return min(job.problem.key_size - first_key_slab * kSlab, kPartSlabs * kSlab) * (kSlabBytes / kSlab);
}

// A mover copies, prefetches or unloads tiles. Each architecture has its own.

/// q and k, and g and b where they have channels, from slab `first`.
template <class Mover, int kSlabs>
WARPVET_DEVICE void load_key_side(const Job& job, const Mover& loader, KeySide<kSlabs>& to, int first = 0) {
  const Operands& in = job.problem.in;
  const int head = loader.chunk.head;
  loader.slabs(to.q, key_slabs(job, job.q, in.q, job.problem.key_head(head), first, kSlabs));
  loader.slabs(to.k, key_slabs(job, job.k, in.k, job.problem.key_head(head), first, kSlabs));
  loader.slabs(to.g, key_slabs(job, job.g, in.g, head, first, kSlabs, sizeof(float)));
  loader.slabs(to.b, key_slabs(job, job.b, in.b, head, first, kSlabs));
}

/// Their gradients, which have taken their places.
template <class Mover, int kSlabs>
WARPVET_DEVICE void unload_key_side(const Job& job, const Mover& unloader, const KeySide<kSlabs>& from, int first = 0) {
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

}  // namespace warpvet::recurrence::chunked
