#include "ptx.cuh"

KERNEL shared_gap(int* out, int skipped_block, int value) {
  __shared__ int tile[64];
  if (threadIdx.x != 5 || blockIdx.x != skipped_block) tile[threadIdx.x] = value;
  __syncthreads();
  out[blockIdx.x * 64 + threadIdx.x] = tile[63 - threadIdx.x];
}

KERNEL shared_word_from_bytes(int* out, int bytes) {
  __shared__ int word;
  if (threadIdx.x < bytes) reinterpret_cast<char*>(&word)[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = word;
}

KERNEL shared_counter(int* out, bool clears) {
  __shared__ int total[1];
  if (clears) total[threadIdx.x / 64] = 0;
  __syncthreads();
  atomicAdd(total, 1);
  __syncthreads();
  out[threadIdx.x] = total[0];
}

KERNEL global_gap(int* out, int* scratch, int skipped, int value) {
  if (threadIdx.x != skipped) scratch[threadIdx.x] = value;
  __syncthreads();
  out[threadIdx.x] = scratch[63 - threadIdx.x];
}

KERNEL global_counter(int* total) { atomicAdd(total, 1); }

KERNEL copy(int* out, const int* in) { out[threadIdx.x] = in[threadIdx.x]; }

KERNEL uninitialised_mbarrier(int* out, bool initialises) {
  __shared__ u64 barrier;
  if (initialises) mbarrier_init(&barrier, 1);
  mbarrier_arrive(&barrier);
}
