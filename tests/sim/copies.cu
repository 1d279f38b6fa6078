#include "copies.cuh"

KERNEL copy_and_read(int* out, const int* in, bool commits, bool waits, bool synchronises) {
  __shared__ int tile[64];
  copy_async(tile + threadIdx.x, in + threadIdx.x);
  if (commits) copy_commit();
  if (waits) copy_wait<0>();
  if (synchronises) __syncthreads();
  out[63 - threadIdx.x] = tile[63 - threadIdx.x];
}

KERNEL two_groups(int* out, const int* in, int wanted) {
  __shared__ int tiles[2][32];
  copy_async(tiles[0] + threadIdx.x, in + threadIdx.x);
  copy_commit();
  copy_async(tiles[1] + threadIdx.x, in + threadIdx.x);
  copy_commit();
  copy_wait<1>();
  out[threadIdx.x] = tiles[wanted][threadIdx.x];
  copy_wait<0>();
}

KERNEL copy_refill(int* out, const int* in, bool waits_for_readers) {
  __shared__ int tile[64];
#pragma unroll 1
  for (int step = 0; step < 2; ++step) {
    copy_async(tile + threadIdx.x, in + 64 * step + threadIdx.x);
    copy_commit();
    copy_wait<0>();
    __syncthreads();
    out[64 * step + 63 - threadIdx.x] = tile[63 - threadIdx.x];
    if (waits_for_readers) __syncthreads();
  }
}

KERNEL box_and_read(int* out, const __grid_constant__ TensorMap map, int waiters, int offset) {
  __shared__ alignas(128) int tile[96];
  __shared__ u64 full;
  if (threadIdx.x == 0) mbarrier_init(&full, 1);
  __syncthreads();
  if (threadIdx.x == 0) {
    mbarrier_expect(&full, 256);
    box_load(tile + offset, map, 0, &full);
  }
  if (threadIdx.x < waiters) mbarrier_wait(&full, 0);
  out[threadIdx.x] = tile[offset + threadIdx.x];
}

/// The last warp loads a row of 64 at a time into two stages, and the other two read them.
KERNEL box_pipeline(int* out, const __grid_constant__ TensorMap map, bool frees_early) {
  __shared__ alignas(128) int stages[2][64];
  __shared__ u64 full[2], empty[2];
  if (threadIdx.x < 2) {
    mbarrier_init(full + threadIdx.x, 1);
    mbarrier_init(empty + threadIdx.x, 64);
  }
  __syncthreads();
#pragma unroll 1
  for (int step = 0; step < 8; ++step) {
    const int stage = step % 2, parity = step / 2 % 2;
    if (threadIdx.x == 64) {
      mbarrier_wait(empty + stage, parity ^ 1);
      mbarrier_expect(full + stage, 256);
      box_load(stages[stage], map, step, full + stage);
    } else if (threadIdx.x < 64) {
      mbarrier_wait(full + stage, parity);
      if (frees_early) mbarrier_arrive(empty + stage);
      out[64 * step + threadIdx.x] = stages[stage][threadIdx.x];
      if (!frees_early) mbarrier_arrive(empty + stage);
    }
  }
}

KERNEL store_and_refill(int* out, bool fences, bool waits) {
  __shared__ alignas(128) int tile[64];
  tile[threadIdx.x] = threadIdx.x + 1;
  if (fences) fence_proxy();
  __syncthreads();
  if (threadIdx.x == 0) bulk_store(out, tile, 256);
  if (threadIdx.x == 0 && waits) bulk_wait_read();
  __syncthreads();
  tile[threadIdx.x] = 0;
  if (threadIdx.x == 0) bulk_wait();
}

enum Wait { kNoWait, kForTheRead, kForTheWrite };

KERNEL store_and_read_back(int* out, int* scratch, Wait wait, bool reads) {
  __shared__ alignas(128) int tile[4];
  for (int& word : tile) word = 7;
  fence_proxy();
  bulk_store(scratch, tile, 16);
  if (wait == kForTheRead) bulk_wait_read();
  if (wait == kForTheWrite) bulk_wait();
  if (reads) *out = *scratch;
}

KERNEL run_load(int* out, const int* in, int bytes) {
  __shared__ u64 full;
  extern __shared__ int4 room[];
  mbarrier_init(&full, 1);
  mbarrier_expect(&full, bytes);
  bulk_load(room, in, bytes, &full);
  mbarrier_wait(&full, 0);
  *out = room[0].x;
}
