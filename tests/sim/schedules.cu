#include "ptx.cuh"

/// Enough work that the simulator starts its threads.
INLINE u32 churn(u32 value) {
#pragma unroll 1
  for (int i = 0; i < 400; ++i) value = value * 1664525 + 1013904223;
  return value;
}

KERNEL scatter(u32* out, const int* places) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  out[places[index]] = churn(index);
}

KERNEL update(u32* values) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  values[index] = churn(values[index]);
}

KERNEL float_sum(float* total, const float* in) { atomicAdd(total, in[blockIdx.x * blockDim.x + threadIdx.x]); }
