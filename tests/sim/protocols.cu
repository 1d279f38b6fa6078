#include "ptx.cuh"

/// The block that draws the ticket `last` adds up the parts.
KERNEL last_block_sums(int* out, int* parts, int* tickets, int last, bool fences) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    parts[blockIdx.x] = blockIdx.x + 1;
    if (fences) __threadfence();
    is_last = atomicAdd(tickets, 1) == last;
    if (fences) __threadfence();
  }
  __syncthreads();
  if (is_last && threadIdx.x >= 32 && threadIdx.x - 32 < gridDim.x) atomicAdd(out, parts[threadIdx.x - 32]);
}

KERNEL spin_lock(int* total, int* locks, int lock_stride, int thread_stride) {
  if (threadIdx.x % thread_stride != 0) return;
  int* lock = locks + blockIdx.x * lock_stride;
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  *total += 1;
  __threadfence();
  atomicExch(lock, 0);
}

KERNEL chained_scan(int* sums, int* flags, bool signals_early) {
  int before = 0;
  if (blockIdx.x != 0) {
    while (load_acquire(flags + blockIdx.x - 1) == 0) {
    }
    before = sums[blockIdx.x - 1];
  }
  if (signals_early) store_release(flags + blockIdx.x, 1);
  sums[blockIdx.x] = before + 1;
  if (!signals_early) store_release(flags + blockIdx.x, 1);
}

KERNEL volatile_flag(int* out, int producer) {
  __shared__ int message;
  __shared__ volatile int is_ready;
  if (threadIdx.x == 0) is_ready = 0;
  __syncthreads();
  if (threadIdx.x == producer) {
    message = 7;
    __threadfence_block();
    is_ready = 1;
  }
  if (threadIdx.x == 0) {
    while (is_ready == 0) {
    }
    __threadfence_block();
    *out = message;
  }
}

KERNEL named_barriers(int* out, bool waits_for_reader) {
  __shared__ int tile[32];
  const int lane = threadIdx.x % 32;
#pragma unroll 1
  for (int step = 0; step < 4; ++step) {
    if (threadIdx.x < 32) {
      tile[lane] = step + 1;
      barrier_sync(1, 64);
      if (waits_for_reader) barrier_sync(2, 64);
    } else if (threadIdx.x < 64) {
      barrier_sync(1, 64);
      out[lane] += tile[31 - lane];
      if (waits_for_reader) barrier_arrive(2, 64);
    }
  }
  __syncthreads();
}

/// One warp fills two stages in turn, and two warps read them.
KERNEL mbarrier_pipeline(int* out, bool frees_early) {
  __shared__ int stages[2][32];
  __shared__ u64 full[2], empty[2];
  const int lane = threadIdx.x % 32;
  if (threadIdx.x < 2) {
    mbarrier_init(full + threadIdx.x, 32);
    mbarrier_init(empty + threadIdx.x, 64);
  }
  __syncthreads();
#pragma unroll 1
  for (int step = 0; step < 8; ++step) {
    const int stage = step % 2, parity = step / 2 % 2;
    if (threadIdx.x < 32) {
      mbarrier_wait(empty + stage, parity ^ 1);
      stages[stage][lane] = step + 1;
      mbarrier_arrive(full + stage);
    } else {
      mbarrier_wait(full + stage, parity);
      if (frees_early) mbarrier_arrive(empty + stage);
      out[threadIdx.x - 32] += stages[stage][31 - lane];
      if (!frees_early) mbarrier_arrive(empty + stage);
    }
  }
}

KERNEL mbarrier_handover(int* out, bool synchronises) {
  __shared__ u64 barrier;
  if (threadIdx.x == 0) mbarrier_init(&barrier, 1);
  if (synchronises) __syncthreads();
  if (threadIdx.x == 32) mbarrier_arrive(&barrier);
}

KERNEL syncwarp_in_both_branches(int* out) {
  __shared__ int tile[32];
  // The branches differ, so that the compiler cannot merge their barriers.
  if (threadIdx.x % 2 == 0) {
    tile[threadIdx.x] = 1;
    asm volatile("bar.warp.sync -1; // even" ::: "memory");
    out[threadIdx.x] = tile[threadIdx.x + 1] - 1;
  } else {
    tile[threadIdx.x] = 2;
    asm volatile("bar.warp.sync -1; // odd" ::: "memory");
    out[threadIdx.x] = tile[threadIdx.x - 1];
  }
}

KERNEL syncwarp_by_halves(int* out) {
  __shared__ int tile[32];
  tile[threadIdx.x] = 1;
  if (threadIdx.x < 16) {
    asm volatile("bar.warp.sync 0x0000FFFF;" ::: "memory");
  } else {
    asm volatile("bar.warp.sync 0xFFFF0000;" ::: "memory");
  }
  out[threadIdx.x] = tile[threadIdx.x ^ 1];
}

KERNEL exit_before_barrier(int* out, int staying) {
  __shared__ int tile[128];
  if (threadIdx.x >= staying) return;
  tile[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = tile[staying - 1 - threadIdx.x];
}
