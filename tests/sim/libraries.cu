// What CUDA's own libraries compile to. Blocks have 128 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <curand_kernel.h>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/barrier>
#include <cuda/pipeline>

#include "ptx.cuh"

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;

template <int kWidth>
INLINE int tile_sum(int value) {
  return cg::reduce(cg::tiled_partition<kWidth>(cg::this_thread_block()), value, cg::plus<int>());
}

KERNEL tiles(int* out) {
  out[threadIdx.x] = tile_sum<8>(threadIdx.x);
  out[128 + threadIdx.x] = tile_sum<64>(threadIdx.x);
}

KERNEL scan_and_sort(int* out) {
  using Scan = cub::BlockScan<int, 128>;
  using Sort = cub::BlockRadixSort<int, 128, 1>;
  __shared__ Scan::TempStorage for_scan;
  __shared__ Sort::TempStorage for_sort;
  int keys[1];
  Scan(for_scan).InclusiveSum(-2, keys[0]);
  Sort(for_sort).Sort(keys);
  out[threadIdx.x] = keys[0];
}

KERNEL copies(int* out, const int* in, int way, bool waits) {
  __shared__ alignas(16) int tile[128];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const cg::thread_block block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, 128);
  auto pipeline = cuda::make_pipeline(block, &state);
  if (way == 0) {
    cg::memcpy_async(block, tile, in, cuda::aligned_size_t<16>(sizeof tile));
    if (waits) cg::wait(block);
  } else if (way == 1) {
    pipeline.producer_acquire();
    cuda::memcpy_async(block, tile, in, cuda::aligned_size_t<16>(sizeof tile), pipeline);
    pipeline.producer_commit();
    if (waits) pipeline.consumer_wait();
  } else {
    cuda::memcpy_async(block, tile, in, cuda::aligned_size_t<16>(sizeof tile), barrier);
    if (waits) barrier.arrive_and_wait();
  }
  out[threadIdx.x] = tile[127 - threadIdx.x];
}

KERNEL philox(u32* out) {
  curandStatePhilox4_32_10_t state;
  curand_init(0, 0, 0, &state);
  for (int at = 0; at < 4; ++at) out[at] = curand(&state);
}

KERNEL doubles(double* out, const double* in) {
  const double x = in[threadIdx.x];
  const double results[] = {sin(1e9 * x), exp(x), log(x), pow(x, x), erf(x), tanh(x), lgamma(x + 3), rsqrt(x)};
  for (int at = 0; at < 8; ++at) out[128 * at + threadIdx.x] = results[at];
}

KERNEL bytes(u32* out, u32 a, u32 b) {
  out[0] = __vabsdiffu4(a, b), out[1] = __vabsdiffs4(a, b), out[2] = __vsadu4(a, b);
}

KERNEL apart(int* out) {
  const int lane = threadIdx.x % 32;
  u32 ayes;
  if (lane < 8) {
    asm volatile("{ .reg .pred p; setp.lt.s32 p, %1, 2; vote.sync.ballot.b32 %0, p, -1; }" : "=r"(ayes) : "r"(lane));
  } else {
    asm volatile("{ .reg .pred p; setp.eq.s32 p, %1, 9; vote.sync.ballot.b32 %0, p, -1; }" : "=r"(ayes) : "r"(lane));
  }
  out[threadIdx.x] = ayes;
}
