#include "wgmma.cuh"

enum Slip { kNone, kNoWait, kNoCommit, kRefillA, kRefillB, kNoBarrier, kNoProxyFence, kNoFence, kHalfFilled };

/// All factors are one, so every sum is 16.
KERNEL product(float* out, Slip slip) {
  __shared__ alignas(128) u32 a[512], b[64];
  fill(a, slip == kHalfFilled ? 256 : 512, kTwoHalfOnes);
  fill(b, 64, kTwoHalfOnes);
  if (slip != kNoProxyFence) fence_proxy();
  if (slip != kNoBarrier) __syncthreads();
  float d[4] = {};
  if (slip != kNoFence) fence();
  multiply(d, a, b);
  if (slip != kNoCommit) commit();
  if (slip == kRefillA || slip == kRefillB) __syncthreads();
  if (slip == kRefillA) fill(a, 512, 0);
  if (slip == kRefillB) fill(b, 64, 0);
  if (slip != kNoWait) wait<0>();
  pin(d[0]);
  out[threadIdx.x] = d[0];
}

KERNEL two_products(float* out, bool uses_latest) {
  __shared__ alignas(128) u32 a[512];
  fill(a, 512, kTwoHalfOnes);
  fence_proxy();
  __syncthreads();
  float earlier[4] = {}, latest[4] = {};
  fence();
  multiply(earlier, a, a);
  multiply(earlier, a, a);
  commit();
  multiply(latest, a, a);
  commit();
  wait<1>();
  pin(earlier[0]);
  pin(latest[0]);
  out[threadIdx.x] = earlier[0];
  if (uses_latest) out[128 + threadIdx.x] = latest[0];
  wait<0>();
}

/// Each warpgroup waits for its own product, which says nothing of the other's.
KERNEL two_warpgroups(float* out, bool meets) {
  __shared__ alignas(128) u32 a[512];
  fill(a, 512, kTwoHalfOnes);
  fence_proxy();
  __syncthreads();
  float d[4] = {};
  fence();
  multiply(d, a, a);
  commit();
  wait<0>();
  pin(d[0]);
  out[threadIdx.x] = d[0];
  if (meets) __syncthreads();
  if (threadIdx.x == 0) a[0] = 0;
}
