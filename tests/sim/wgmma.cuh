// wgmma. A finding names the innermost line of the kernel's own file, so these stay out of it.
#pragma once

#include "ptx.cuh"

INLINE void fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kKept>
INLINE void wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kKept) : "memory");
}

INLINE void multiply(float (&d)[4], const void* a, const void* b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "l"(matrix_descriptor(a)), "l"(matrix_descriptor(b))
               : "memory");
}

/// Keeps the compiler from using the sum any earlier.
INLINE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

INLINE void fill(u32* tile, int words, u32 value) {
  for (int i = threadIdx.x; i < words; i += blockDim.x) tile[i] = value;
}
