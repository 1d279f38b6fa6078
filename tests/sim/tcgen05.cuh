// The tcgen05 instructions, one word a thread.
#pragma once

#include "ptx.cuh"

INLINE void allocate(u32* slot, int columns) {
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(shared_address(slot)),
               "r"(columns)
               : "memory");
}

INLINE void deallocate(u32 address, int columns) {
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(address), "r"(columns) : "memory");
}

INLINE void relinquish() { asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" ::: "memory"); }
INLINE void fence_before() { asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory"); }
INLINE void fence_after() { asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory"); }
INLINE void wait_for_stores() { asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory"); }

INLINE void fenced_barrier() {
  fence_before();
  __syncthreads();
  fence_after();
}

INLINE void store(u32 address, u32 value) {
  asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};" ::"r"(address), "r"(value) : "memory");
}

INLINE u32 load(u32 address) {
  u32 value;
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;"
               : "=r"(value)
               : "r"(address)
               : "memory");
  return value;
}

/// The address of the lanes that this warp may touch.
INLINE u32 own_lanes(u32 base) { return base + (threadIdx.x / 32 % 4 * 32 << 16); }

INLINE void multiply(u32 d, u64 a, u64 b, u32 instruction, int accumulates) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %4, 0; tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, p; }" ::"r"(d),
      "l"(a), "l"(b), "r"(instruction), "r"(accumulates)
      : "memory");
}

INLINE void commit(u64* barrier) {
  asm volatile(
      "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(shared_address(barrier))
      : "memory");
}
