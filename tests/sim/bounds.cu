#include "ptx.cuh"

// In these, thread 37 of the last block goes to the given byte, and the others to their own words.
INLINE int* word(void* base, long long byte) {
  const bool is_chosen = threadIdx.x == 37 && blockIdx.x == gridDim.x - 1;
  return reinterpret_cast<int*>(static_cast<char*>(base) + (is_chosen ? byte : 4 * threadIdx.x));
}

KERNEL global_load(int* out, int* in, long long byte) { out[blockIdx.x * 64 + threadIdx.x] = *word(in, byte); }

KERNEL global_store(int* out, long long byte) { *word(out, byte) = 1; }

KERNEL global_atomic(int* out, long long byte) { atomicAdd(word(out, byte), 1); }

KERNEL shared_store(int* out, long long byte) {
  extern __shared__ int tile[];
  *word(tile, byte) = 1;
  __syncthreads();
  out[threadIdx.x] = tile[0];
}

KERNEL shared_load(int* out, long long byte) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = *word(tile, byte);
}

KERNEL local_load(int* out, long long byte) {
  int own[64];
  for (int i = 0; i < 64; ++i) own[i] = i + 1;
  out[threadIdx.x] = *word(own, byte);
}

KERNEL local_store(int* out, long long byte) {
  int own[64] = {};
  *word(own, byte) = 1;
  out[threadIdx.x] = own[threadIdx.x];
}

KERNEL vector_load(int4* out, const int* in, int first) { *out = *reinterpret_cast<const int4*>(in + first); }

KERNEL store_in_plane(int* out) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  out[y * gridDim.x * blockDim.x + x] = 1;
}

__device__ int table[4] = {1, 2, 3, 4};

KERNEL table_load(int* out, int index) { *out = table[index]; }

KERNEL store_through(int* out, int** pointers) { **pointers = 7; }

KERNEL load_through(int* out, int** pointers) { *out = **pointers; }
