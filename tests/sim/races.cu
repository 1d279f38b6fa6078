#include "ptx.cuh"

enum Sync { kNone, kWarp, kBlock };

INLINE void synchronise(Sync how) {
  if (how == kWarp) __syncwarp();
  if (how == kBlock) __syncthreads();
  asm volatile("" ::: "memory");
}

// A thread's partner is at `threadIdx.x ^ distance`, so 32 is in another warp and 1 is in its own.
KERNEL read_after_write(int* out, int distance, Sync how) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = threadIdx.x + 1;
  synchronise(how);
  out[threadIdx.x] = tile[threadIdx.x ^ distance];
}

KERNEL write_after_read(int* out, int distance, Sync how) {
  __shared__ int tile[64];
  tile[threadIdx.x] = threadIdx.x + 1;
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x ^ distance];
  synchronise(how);
  tile[threadIdx.x] = 0;
}

KERNEL write_after_write(int* out, int distance, Sync how) {
  __shared__ int tile[64];
  tile[threadIdx.x ^ distance] = 0;
  synchronise(how);
  tile[threadIdx.x] = threadIdx.x + 1;
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x ^ distance];
}

KERNEL global_read_after_write(int* out, int* scratch, int distance, Sync how) {
  scratch[threadIdx.x] = threadIdx.x + 1;
  synchronise(how);
  out[threadIdx.x] = scratch[threadIdx.x ^ distance];
}

KERNEL one_word(int* out, int first, int second, int second_value) {
  __shared__ int tile[4];
  if (threadIdx.x == first) tile[3] = 1;
  synchronise(kNone);
  if (threadIdx.x == second) tile[3] = second_value;
  __syncthreads();
  out[threadIdx.x] = tile[3 + threadIdx.x / 64];
}

KERNEL rewrite_while_read(int* out, int first, int again) {
  __shared__ int word;
  if (threadIdx.x == 0) word = first;
  __syncthreads();
  if (threadIdx.x == 0) word = again;
  synchronise(kNone);
  if (threadIdx.x == 32) *out = word;
}

KERNEL broadcast_then_write(int* out, int writer, Sync how) {
  __shared__ int word;
  if (threadIdx.x == 0) word = 1;
  __syncthreads();
  out[threadIdx.x] = word;
  synchronise(how);
  if (threadIdx.x == writer) word = 2;
}

/// Neighbouring elements belong to different warps.
template <class T>
INLINE void interleave(T* out, T* place) {
  place[threadIdx.x % 32 * 2 + threadIdx.x / 32] = threadIdx.x % 32 * 2 + threadIdx.x / 32 + 1;
  __syncthreads();
  out[threadIdx.x] = place[threadIdx.x];
}

KERNEL adjacent_bytes(char* out, char* scratch) {
  __shared__ char tile[64];
  interleave(out, scratch ? scratch : tile);
}

KERNEL adjacent_shorts(short* out, short* scratch) {
  __shared__ short tile[64];
  interleave(out, scratch ? scratch : tile);
}

KERNEL byte_inside_vector(int* out, int byte) {
  extern __shared__ int4 vectors[];
  if (threadIdx.x == 0) vectors[0] = {1, 2, 3, 4};
  if (threadIdx.x == 32) reinterpret_cast<char*>(vectors)[byte] = 9;
}

KERNEL atomic_and_plain(int* out, Sync how) {
  __shared__ int total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, 1);
  synchronise(how);
  out[threadIdx.x] = total;
}

/// Warps 0 to 2 read, and warp 3 writes once it has met those from `first_met` on.
KERNEL forgotten_reader(int* out, int first_met) {
  __shared__ int word;
  if (threadIdx.x == 0) word = 1;
  __syncthreads();
  if (threadIdx.x < 96) out[threadIdx.x] = word;
  if (threadIdx.x / 32 >= first_met) barrier_sync(1, 128 - 32 * first_met);
  if (threadIdx.x == 96) word = 2;
}

KERNEL blocks_write(int* out, int stride, int step) { out[blockIdx.x * stride] = 1 + blockIdx.x * step; }

KERNEL blocks_shift(int* out, const int* in) {
  const int next = in[blockIdx.x + 1];
  __syncthreads();
  out[blockIdx.x] = next;
}

KERNEL blocks_clear_and_add(int* total, bool clears) {
  if (clears && blockIdx.x == 0) *total = 5;
  __syncthreads();
  atomicAdd(total, 1);
}
