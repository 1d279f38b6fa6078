// One warp's product by CUDA's wmma functions: D = A B + D, with A and D row-major and B as the layout says.
#include <cuda_bf16.h>
#include <mma.h>

#include "ptx.cuh"

using namespace nvcuda::wmma;

template <int M, int N, int K, class Factor, class Held, class Sum, class Layout>
INLINE void multiply(Sum* d, const Held* a, const Held* b, bool is_transposed) {
  fragment<matrix_a, M, N, K, Factor, row_major> left;
  fragment<matrix_b, M, N, K, Factor, Layout> right;
  fragment<accumulator, M, N, K, Sum> sum;
  const layout_t layout = is_transposed ? mem_col_major : mem_row_major;
  load_matrix_sync(left, a, 48);
  load_matrix_sync(right, b, 48);
  load_matrix_sync(sum, d, 48, layout);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(d, sum, 48, layout);
}

#define PRODUCT(name, M, N, K, Factor, Held, Sum)                                     \
  KERNEL name##_##M##x##N(Sum* d, const Held* a, const Held* b, bool is_transposed) { \
    is_transposed ? multiply<M, N, K, Factor, Held, Sum, col_major>(d, a, b, true)    \
                  : multiply<M, N, K, Factor, Held, Sum, row_major>(d, a, b, false);  \
  }
#define PRODUCTS(name, Factor, Sum)              \
  PRODUCT(name, 16, 16, 16, Factor, Factor, Sum) \
  PRODUCT(name, 32, 8, 16, Factor, Factor, Sum)  \
  PRODUCT(name, 8, 32, 16, Factor, Factor, Sum)

PRODUCTS(f16, half, float)
PRODUCTS(f16_sum, half, half)
PRODUCTS(bf16, __nv_bfloat16, float)
PRODUCTS(s8, signed char, int)
PRODUCT(tf32, 16, 16, 8, precision::tf32, float, float)

// Two warps fill a tile of ones, and the first squares it.
KERNEL staged(float* out, bool meets, int stride, int lanes, int step) {
  __shared__ alignas(32) half tile[16 * 24];
  for (int at = threadIdx.x; at < 16 * 24; at += 64) tile[at] = 1;
  if (meets) __syncthreads();
  if (threadIdx.x >= lanes) return;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  load_matrix_sync(left, tile, stride);
  load_matrix_sync(right, tile + threadIdx.x / 16 * step, 16);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(out, sum, 16, mem_row_major);
}

// The ISA leaves it open, yet kernels count on where each element of the accumulator is.
KERNEL held(float* out, const float* in) {
  fragment<accumulator, 16, 16, 16, float> sum;
  load_matrix_sync(sum, in, 16, mem_row_major);
  for (int at = 0; at < 8; ++at) out[8 * threadIdx.x + at] = sum.x[at];
}
