#include "tcgen05.cuh"

enum Slip {
  kNone,
  kNoLoadWait,
  kNoWait,
  kNoCommit,
  kRefill,
  kNoProxyFence,
  kNoFence,
  kAccumulates,
  kSeeded,
  kSeededNoWait
};

/// All factors are one, so every sum is 16. `descriptor_bits` are set in A's descriptor.
KERNEL product(float* out, Slip slip, u32 instruction, u64 descriptor_bits) {
  __shared__ alignas(128) u32 tile[1024];
  __shared__ u64 done;
  __shared__ u32 slot;
  if (threadIdx.x < 32) allocate(&slot, 32);
  if (threadIdx.x == 0) mbarrier_init(&done, 1);
  fenced_barrier();
  for (int i = threadIdx.x; i < 1024; i += 128) tile[i] = kTwoHalfOnes;
  if (slip != kNoProxyFence) fence_proxy();
  if (slip >= kSeeded) {
    for (int column = 0; column < 16; ++column) store(own_lanes(slot) + column, __float_as_uint(1));
    if (slip == kSeeded) wait_for_stores();
  }
  fenced_barrier();
  if (threadIdx.x == 0) {
    const u64 descriptor = matrix_descriptor(tile);
    multiply(slot, descriptor | descriptor_bits, descriptor | 1ULL << 46, instruction, slip >= kAccumulates);
    if (slip != kNoCommit) commit(&done);
  }
  __syncthreads();
  if (slip == kRefill) tile[threadIdx.x] = 0;
  if (slip != kNoWait) mbarrier_wait(&done, 0);
  if (slip != kNoFence) fence_after();
  out[threadIdx.x] = __uint_as_float(load(own_lanes(slot)));
  if (slip == kNoLoadWait) {
    float early;
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=f"(early) : "r"(own_lanes(slot)));
    out[threadIdx.x] = early;
  }
  wait_for_stores();
  mbarrier_wait(&done, 0);
  fenced_barrier();
  if (threadIdx.x < 32) deallocate(slot, 32);
}
