#include <assert.h>

#include "ptx.cuh"

KERNEL two_barriers(int* out, int second_id) {
  if (threadIdx.x < 32) asm volatile("bar.sync 1, 64;");
  if (threadIdx.x >= 32) barrier_sync(second_id, 64);
}

KERNEL counted_barrier(int* out, int id, int threads) { barrier_sync(id, threads); }

KERNEL warp_and_block_barrier(int* out, u32 mask) {
  if (threadIdx.x < 16) __syncwarp(mask);
  asm volatile("barrier.sync 0;");
}

/// Two phases, of which the second waits on `second_parity`.
KERNEL phases(int* out, int arrivals, int first_parity, int second_parity) {
  __shared__ u64 barrier;
  if (threadIdx.x == 0) mbarrier_init(&barrier, arrivals);
  __syncthreads();
  mbarrier_arrive(&barrier);
  mbarrier_wait(&barrier, first_parity);
  __syncthreads();
  mbarrier_wait(&barrier, second_parity);
  out[threadIdx.x] = 1;
}

KERNEL expects(int* out, const int* in, int expected) {
  __shared__ alignas(16) int tile[64];
  __shared__ u64 full;
  if (threadIdx.x == 0) {
    mbarrier_init(&full, 1);
    mbarrier_expect(&full, expected);
    bulk_load(tile, in, 256, &full);
  }
  __syncthreads();
  mbarrier_wait(&full, 0);
  out[threadIdx.x] = tile[threadIdx.x];
}

KERNEL backs_off(int* out, bool arrives) {
  __shared__ u64 barrier;
  if (threadIdx.x == 0) mbarrier_init(&barrier, 1);
  __syncthreads();
  if (threadIdx.x == 32 && arrives) mbarrier_arrive(&barrier);
  for (u32 pause = 1; !mbarrier_try(&barrier, 0); pause = min(2 * pause, 256)) __nanosleep(pause);
}

KERNEL gives_up(int* out, int tries) {
  __shared__ u64 barrier;
  mbarrier_init(&barrier, 1);
  while (*out < tries && !mbarrier_try(&barrier, 0)) --tries;
  *out = 1;
}

KERNEL waits_for_neighbour(int* flags, bool signals_first) {
  if (signals_first) store_release(flags + blockIdx.x, 1);
  while (load_acquire(flags + (blockIdx.x ^ 1)) == 0) continue;
  store_release(flags + blockIdx.x, 1);
}

KERNEL grid_barrier(int* arrived) {
  atomicAdd(arrived, 1);
  while (load_acquire(arrived) < gridDim.x) continue;
}

KERNEL counts(u32* out, u32 step, u32 end) {
  u32 at = 0;
#pragma unroll 1
  while (at != end) asm volatile("add.u32 %0, %0, %1;" : "+r"(at) : "r"(threadIdx.x == 37 ? step : 1));
  out[threadIdx.x] = at;
}

KERNEL traps(int* out, int culprit) {
  if (blockIdx.x * blockDim.x + threadIdx.x == culprit) __trap();
}

KERNEL asserts(int* out, int culprit) { assert(blockIdx.x * blockDim.x + threadIdx.x != culprit); }
