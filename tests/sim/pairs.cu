// Products for a pair of blocks, and narrow ones, on tiles in which every word is the same. Blocks have 128 threads.
#include "tcgen05.cuh"

INLINE void meet() {
  fence_proxy();
  fence_before();
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  fence_after();
}

#define PRODUCT(form, operands)                                                                         \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %4, 0; tcgen05.mma." form " [%0], %1, %2, %3, " operands \
               "p; }" ::"r"(slot),                                                                      \
               "l"(a), "l"(b), "r"(instruction), "r"(accumulates), "r"(slot + 32)                       \
               : "memory")

enum Slip { kNone, kLateFill, kOwnCommit, kRefill, kOneFrees, kLanesOfThePair };

KERNEL paired(float* out, Slip slip, u32 instruction) {
  __shared__ alignas(128) u32 tile[1024];
  __shared__ u64 done;
  __shared__ u32 slot;
  if (threadIdx.x == 0) mbarrier_init(&done, 1);
  if (threadIdx.x < 32)
    asm volatile("tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(shared_address(&slot))
                 : "memory");
  meet();
  // Ones in the even block, and twos in the odd.
  for (int i = threadIdx.x; i < 1024; i += 128) tile[i] = kTwoHalfOnes + blockIdx.x % 2 * 0x04000400;
  fence_proxy();
  slip == kLateFill ? fenced_barrier() : meet();
  if (threadIdx.x == 0 && blockIdx.x % 2 == 0) {
    const u64 a = matrix_descriptor(tile) & ~(15 << 20) | 1ULL << 46, b = a;
    const int accumulates = 0;
    PRODUCT("cta_group::2.kind::f16", "");
    asm volatile(
        "tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;" ::"r"(
            shared_address(&done)),
        "h"(short(slip == kOwnCommit ? 1 : 3))
        : "memory");
  }
  if (slip == kRefill && blockIdx.x == 1) tile[threadIdx.x] = 0;
  mbarrier_wait(&done, 0);
  fence_after();
  const u32 lanes = own_lanes(slot) + (slip == kLanesOfThePair ? blockIdx.x * 128 << 16 : 0);
  for (int half = 0; half < 2; ++half)
    out[(2 * blockIdx.x + half) * 128 + threadIdx.x] = __uint_as_float(load(lanes + 8 * half));
  meet();
  if (threadIdx.x < 32 && (slip != kOneFrees || blockIdx.x == 0))
    asm volatile("tcgen05.dealloc.cta_group::2.sync.aligned.b32 %0, 32;" ::"r"(slot) : "memory");
  meet();
}

enum Kind { kFloats, kIntegers, kScaled };

/// The sums start as `start`. Scales come from the first `scaled_warps` warps, or else by a copy of the tile `scales`.
KERNEL narrow(u32* out, Kind kind, u32 instruction, u32 left, u32 right, u32 start, u32 scale, int scaled_warps,
              bool refills) {
  __shared__ alignas(128) u32 lefts[1024], rights[1024], scales[256];
  __shared__ u64 done;
  __shared__ u32 slot;
  if (threadIdx.x < 32) allocate(&slot, 64);
  if (threadIdx.x == 0) mbarrier_init(&done, 1);
  for (int i = threadIdx.x; i < 1024; i += 128) lefts[i] = left, rights[i] = right;
  scales[threadIdx.x] = scales[128 + threadIdx.x] = scale;
  fence_proxy();
  fenced_barrier();
  for (int column = 0; column < 16; ++column) store(own_lanes(slot) + column, start);
  for (int column = 32; column < 36 && threadIdx.x < 32 * scaled_warps; ++column)
    store(own_lanes(slot) + column, scale);
  wait_for_stores();
  fenced_barrier();
  if (threadIdx.x == 0) {
    const u64 a = matrix_descriptor(lefts) | 1ULL << 46, b = matrix_descriptor(rights) | 1ULL << 46;
    const int accumulates = 1;
    if (scaled_warps == 0)
      asm volatile("tcgen05.cp.cta_group::1.32x128b.warpx4 [%0], %1;" ::"r"(slot + 32),
                   "l"(matrix_descriptor(scales) | 1ULL << 46)
                   : "memory");
    if (kind == kFloats) PRODUCT("cta_group::1.kind::f8f6f4", "");
    if (kind == kIntegers) PRODUCT("cta_group::1.kind::i8", "");
    if (kind == kScaled) PRODUCT("cta_group::1.kind::mxf8f6f4.block_scale", "[%5], [%5], ");
    commit(&done);
    if (refills) scales[0] = 0;
  }
  mbarrier_wait(&done, 0);
  fence_after();
  out[threadIdx.x] = load(own_lanes(slot));
  fenced_barrier();
  if (threadIdx.x < 32) deallocate(slot, 64);
}
