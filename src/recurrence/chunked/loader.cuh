// Brings a chunk's tiles to shared memory.
#pragma once

#include "recurrence/chunked/tiles.cuh"

namespace warpvet::recurrence::chunked {

/// A team of whole warps fills one mbarrier, which counts an arrival from each. A full chunk comes by TMA. The team
/// copies a shorter one itself and pads it with zeros, so that no kernel masks rows or sees another sequence's.
class Loader {
 public:
  WARPVET_DEVICE Loader(const Job& job, const Chunk& chunk, Mbarrier filled, int thread, int threads)
      : job_(job), chunk_(chunk), filled_(filled), thread_(thread), threads_(threads) {}

  WARPVET_DEVICE void bytes(int to, const char* from, int count) const {
    if (thread_ != 0) return;
    filled_.expect(count);
    copy_bytes(to, from, count, filled_);
  }

  template <class Element = Half>
  WARPVET_DEVICE void slabs(int to, const TensorMap& map, const Rows& rows, int head, int first, int count) const {
    constexpr int kChannels = 128 / sizeof(Element);
    if (chunk_.rows < kChunk) {
      const Element* corner = rows.at<Element>(chunk_.batch, chunk_.first, head) + first * kChannels;
      copy_padded(tile_at<Swizzled>(to), reinterpret_cast<const char*>(corner), rows.token_stride * sizeof(Element),
                  count);
    } else if (thread_ == 0) {
      filled_.expect(count * kSlabBytes);
#pragma unroll 1
      for (int slab = 0; slab < count; ++slab)
        copy_box(to + slab * kSlabBytes, map, {(first + slab) * kChannels, head, chunk_.first, chunk_.batch}, filled_);
    }
  }

  WARPVET_DEVICE void queries_and_keys(int base) const {
    const Problem& problem = job_.problem;
    const int head = problem.key_head(chunk_.head);
    slabs(base + job_.places.q, job_.q, problem.in.q, head, 0, problem.key_size / kSlab);
    slabs(base + job_.places.k, job_.k, problem.in.k, head, 0, problem.key_size / kSlab);
  }

  /// q and k, and g and b where they have channels.
  WARPVET_DEVICE void key_side() const {
    const Problem& problem = job_.problem;
    const int count = problem.key_size / kSlab;
    queries_and_keys(0);
    if constexpr (kGate == Gate::channel) slabs<float>(job_.places.g, job_.g, problem.in.g, chunk_.head, 0, 2 * count);
    if constexpr (kErase == Erase::channel) slabs(job_.places.b, job_.b, problem.in.b, chunk_.head, 0, count);
  }

  WARPVET_DEVICE void finish() const {
    if (chunk_.rows < kChunk) fence_for_async();
    filled_.arrive_as_warp();
  }

 private:
  WARPVET_DEVICE void copy_padded(Swizzled to, const char* from, std::int64_t row_stride, int count) const {
#pragma unroll 2
    for (u32 piece = thread_; piece < count * kSlabBytes / 16; piece += threads_) {
      const int row = piece / 8 % kChunk;
      const u32 byte = piece / (8 * kChunk) * 128 + piece % 8 * 16;
      shared<uint4>(to.byte(row, byte)) =
          row < chunk_.rows ? *reinterpret_cast<const uint4*>(from + row * row_stride + byte) : uint4{};
    }
  }

  const Job& job_;
  Chunk chunk_;
  Mbarrier filled_;
  int thread_;
  int threads_;
};

}  // namespace warpvet::recurrence::chunked
