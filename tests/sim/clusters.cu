// Clusters, and a grid that waits for itself. Blocks have 64 threads.
#include <cooperative_groups.h>

#include "ptx.cuh"

namespace cg = cooperative_groups;

INLINE u32 in_peer(const void* pointer, u32 rank) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(pointer)), "r"(rank));
  return address;
}

KERNEL places(int* out) {
  const cg::cluster_group cluster = cg::this_cluster();
  const dim3 index = cg::this_grid().cluster_index();
  out[blockIdx.y * gridDim.x + blockIdx.x] =
      1000 * index.y + 100 * index.x + 10 * cluster.block_index().y + cluster.block_rank();
}

KERNEL __cluster_dims__(2) exchange(int* out, bool meets_before, bool meets_after, int further, int rank_mask) {
  __shared__ int tile[64];
  const cg::cluster_group cluster = cg::this_cluster();
  cluster.sync();
  tile[threadIdx.x] = 64 * blockIdx.x + threadIdx.x;
  meets_before ? cluster.sync() : __syncthreads();
  const int* theirs = cluster.map_shared_rank(tile, cluster.block_rank() ^ rank_mask);
  out[64 * blockIdx.x + threadIdx.x] = theirs[threadIdx.x + further];
  if (meets_after) cluster.sync();
}

KERNEL __cluster_dims__(2) overwrite(int* out, bool meets) {
  __shared__ int tile[64];
  const cg::cluster_group cluster = cg::this_cluster();
  tile[threadIdx.x] = 1;
  cluster.sync();
  out[64 * blockIdx.x + threadIdx.x] = tile[63 - threadIdx.x];
  meets ? cluster.sync() : __syncthreads();
  cluster.map_shared_rank(tile, cluster.block_rank() ^ 1)[threadIdx.x] = 2;
  cluster.sync();
}

KERNEL __cluster_dims__(2) early(int* out, bool meets) {
  __shared__ int word;
  const cg::cluster_group cluster = cg::this_cluster();
  if (meets) cluster.sync();
  if (threadIdx.x == 0) *cluster.map_shared_rank(&word, cluster.block_rank() ^ 1) = 7;
  cluster.sync();
  if (threadIdx.x == 0) out[blockIdx.x] = word;
}

KERNEL __cluster_dims__(4) histogram(int* out) {
  __shared__ int count;
  const cg::cluster_group cluster = cg::this_cluster();
  if (threadIdx.x == 0) count = 0;
  cluster.sync();
  atomicAdd(cluster.map_shared_rank(&count, threadIdx.x % 3), 1);
  cluster.sync();
  if (threadIdx.x == 0) out[blockIdx.x] = count;
}

KERNEL __cluster_dims__(2) through_global(int* out, int* passed, bool meets) {
  passed[64 * blockIdx.x + threadIdx.x] = blockIdx.x + 1;
  meets ? cg::this_cluster().sync() : __syncthreads();
  out[64 * blockIdx.x + threadIdx.x] = passed[64 * (blockIdx.x ^ 1) + threadIdx.x];
}

KERNEL __cluster_dims__(2) absent(int* out, bool arrives) {
  if (arrives || blockIdx.x == 0) asm volatile("barrier.cluster.arrive;" ::: "memory");
  asm volatile("barrier.cluster.wait;" ::: "memory");
  out[64 * blockIdx.x + threadIdx.x] = 1;
}

// Rank 0 loads two tiles in turn for both blocks, into one buffer. Each block tells it when the buffer is free.
KERNEL __cluster_dims__(2) multicast(int* out, const int* in, bool meets, int readers, int ranks) {
  __shared__ alignas(16) int tile[64];
  __shared__ u64 full, empty;
  if (threadIdx.x == 0) mbarrier_init(&full, 1), mbarrier_init(&empty, readers);
  meets ? cg::this_cluster().sync() : __syncthreads();
  int sum = 0;
  for (int step = 0; step < 2; ++step) {
    if (threadIdx.x == 0) mbarrier_expect(&full, sizeof tile);
    if (threadIdx.x == 0 && blockIdx.x == 0) {
      if (step == 1) mbarrier_wait(&empty, 0);
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 256, [%2], "
          "%3;" ::"r"(shared_address(tile)),
          "l"(in + 64 * step), "r"(shared_address(&full)), "h"((short)ranks)
          : "memory");
    }
    mbarrier_wait(&full, step);
    sum += tile[threadIdx.x];
    __syncthreads();
    if (threadIdx.x == 0 && step == 0 && blockIdx.x < readers)
      asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_peer(&empty, 0)) : "memory");
  }
  out[64 * blockIdx.x + threadIdx.x] = sum;
}

KERNEL __cluster_dims__(2) send(int* out, bool is_bulk, bool waits, bool stays, int barrier_mask) {
  __shared__ alignas(16) int outbox[64], inbox[64];
  __shared__ u64 full;
  const u32 value = 64 * blockIdx.x + threadIdx.x, to = in_peer(&inbox[threadIdx.x], blockIdx.x ^ 1);
  const u32 barrier = in_peer(&full, blockIdx.x ^ barrier_mask);
  outbox[threadIdx.x] = value, inbox[threadIdx.x] = -1;
  if (threadIdx.x == 0) mbarrier_init(&full, 1), mbarrier_expect(&full, sizeof inbox);
  fence_proxy();
  cg::this_cluster().sync();
  if (!is_bulk) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(to), "r"(value),
                 "r"(barrier)
                 : "memory");
  } else if (threadIdx.x == 0) {
    asm volatile(
        "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];" ::"r"(to),
        "r"(shared_address(outbox)), "r"(barrier)
        : "memory");
  }
  if (waits) mbarrier_wait(&full, 0);
  out[value] = inbox[threadIdx.x];
  mbarrier_wait(&full, 0);
  if (stays) cg::this_cluster().sync();
}

KERNEL whole_grid(int* out, int* passed, bool meets) {
  const cg::grid_group grid = cg::this_grid();
  passed[grid.thread_rank()] = blockIdx.x + 1;
  meets ? grid.sync() : __syncthreads();
  out[grid.thread_rank()] = passed[grid.size() - 1 - grid.thread_rank()];
}

// One block of each cluster waits for the grid on behalf of both.
KERNEL __cluster_dims__(2) relay(int* out, int* passed, int* count, bool meets) {
  if (threadIdx.x == 0) passed[blockIdx.x] = blockIdx.x + 1;
  meets ? cg::this_cluster().sync() : __syncthreads();
  if (threadIdx.x == 0 && blockIdx.x % 2 == 0) {
    __threadfence();
    atomicAdd(count, 2);
    while (load_acquire(count) != gridDim.x) {
    }
  }
  cg::this_cluster().sync();
  if (threadIdx.x == 0) out[blockIdx.x] = passed[blockIdx.x ^ 2];
}
