"""Wrong: each product allocates tensor memory and gives up the right to allocate, so the second one is illegal.

nvcc and ptxas accept it. With ALLOCATES_ONCE = 1 it is right.
"""

import torch
from torch import nn

from warpvet import sim

ALLOCATES_ONCE = 0

# out[p] = x weights[p]. A block has a tile of 128 x 32, and each thread a row of it, which is a lane of tensor memory.
# Shared memory holds 16 terms of each operand, as [row / 8][term / 8][row % 8][term % 8].
SOURCE = r"""
#include <cuda_fp16.h>

__device__ unsigned address(const void* shared) { return __cvta_generic_to_shared(shared); }
__device__ int place(int row, int term) { return row / 8 * 128 + term / 8 * 64 + row % 8 * 8 + term % 8; }
__device__ long descriptor(const half* tile) { return address(tile) >> 4 | 8L << 16 | 16L << 32 | 1L << 46; }

__device__ void meet() {
  asm volatile("fence.proxy.async; tcgen05.fence::before_thread_sync; bar.sync 0; tcgen05.fence::after_thread_sync;"
               ::: "memory");
}

extern "C" __global__ void project(const half* x, const half* weights, half* out, long rows, long inner, long columns) {
  __shared__ __align__(128) half left[128 * 16], right[32 * 16];
  __shared__ long done;
  __shared__ unsigned sums;
  const int thread = threadIdx.x;
  const long row = blockIdx.x * 128L + thread, corner = blockIdx.y * 32L;
  if (thread == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address(&done)) : "memory");
  for (int product = 0, phase = 0; product < 3; ++product) {
    if (thread < 32 && (product == 0 || !ALLOCATES_ONCE)) {
      asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;"
                   ::"r"(address(&sums)) : "memory");
      asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;");
    }
    for (long start = 0; start < inner; start += 16, phase ^= 1) {
      for (int term = 0; term < 16; ++term) {
        const long at = start + term, column = corner + thread;
        left[place(thread, term)] = at < inner && row < rows ? x[row * inner + at] : half{};
        if (thread >= 32) continue;
        right[place(thread, term)] =
            at < inner && column < columns ? weights[(product * inner + at) * columns + column] : half{};
      }
      meet();
      if (thread == 0) {
        constexpr unsigned kShape = 1 << 4 | 32 / 8 << 17 | 128 / 16 << 24;
        asm volatile("{ .reg .pred adds; setp.ne.s64 adds, %4, 0;"
                     "tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, adds;"
                     "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%5]; }"
                     ::"r"(sums), "l"(descriptor(left)), "l"(descriptor(right)), "r"(kShape), "l"(start),
                     "r"(address(&done)) : "memory");
      }
      asm volatile("{ .reg .pred ok; again: mbarrier.try_wait.parity.shared.b64 ok, [%0], %1; @!ok bra again; }"
                   ::"r"(address(&done)), "r"(phase) : "memory");
      meet();
    }
    const unsigned memory = sums;
    for (int column = 0; column < 32; ++column) {
      float sum;
      asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;"
                   : "=f"(sum) : "r"(memory + (thread / 32 << 21) + column) : "memory");
      if (row < rows && corner + column < columns) out[(product * rows + row) * columns + corner + column] = sum;
    }
    meet();
    if (thread < 32 && (product == 2 || !ALLOCATES_ONCE))
      asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(memory) : "memory");
  }
}
"""
module = sim.Module(SOURCE, arch="sm_100a", nvcc_flags=[f"-DALLOCATES_ONCE={ALLOCATES_ONCE}"])


class ModelNew(nn.Module):
    def forward(self, x, weights):
        (rows, inner), columns = x.shape, weights.shape[2]
        assert x.dtype == torch.float16 and weights.shape[:2] == (3, inner)
        out = x.new_empty(3, rows, columns)
        grid = -(-rows // 128), -(-columns // 32)
        module.launch("project", grid, 128, x.contiguous(), weights.contiguous(), out, rows, inner, columns)
        return out
