"""Right CUDA kernels and their wrong twins, in one extension so that it is built once. The variable CASE picks one."""

import os

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

namespace {

constexpr int kThreads = 64;
enum Flaw { kNone, kNoMask, kNoBarrier, kLosesNan };

template <Flaw flaw>
__device__ float larger(float a, float b) {
  if (flaw == kLosesNan) return fmaxf(a, b);
  return a > b || a != a ? a : b;
}

template <Flaw flaw, typename T>
static __global__ void __launch_bounds__(kThreads) row_maximum(const T* x, T* out, long cols) {
  __shared__ float best[kThreads];
  float mine = -INFINITY;
  for (long start = 0; start < cols; start += kThreads) {
    const long col = start + threadIdx.x;
    if (flaw == kNoMask || col < cols)
      mine = larger<flaw>(mine, __ldg(&x[blockIdx.x * cols + col]));
  }
  best[threadIdx.x] = mine;
  if (flaw != kNoBarrier) __syncthreads();
  if (threadIdx.x != 0) return;
#pragma unroll
  for (int other = 1; other < kThreads; ++other) mine = larger<flaw>(mine, best[other]);
  out[blockIdx.x] = mine;
}

struct Matrix {
  const half* data;
  long rows, cols;

  template <Flaw flaw>
  __device__ half at(long row, long col) const {
    if (flaw != kNoMask && (row >= rows || col >= cols)) return __float2half(0);
    return data[row * cols + col];
  }
};

// Both warps fill the tiles, and the first multiplies them.
template <Flaw flaw>
__global__ void product(Matrix a, Matrix b, half* out) {
  __shared__ __align__(32) half left[256], right[256];
  __shared__ __align__(32) float sums[256];
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> from_left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> from_right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0);
  const long top = blockIdx.x * 16L, first = blockIdx.y * 16L;
  for (long k = 0; k < a.cols; k += 16) {
    for (int i = threadIdx.x; i < 256; i += kThreads) {
      left[i] = a.at<flaw>(top + i / 16, k + i % 16);
      right[i] = b.at<flaw>(k + i / 16, first + i % 16);
    }
    if (flaw != kNoBarrier) __syncthreads();
    if (threadIdx.x < 32) {
      wmma::load_matrix_sync(from_left, left, 16);
      wmma::load_matrix_sync(from_right, right, 16);
      wmma::mma_sync(sum, from_left, from_right, sum);
    }
    __syncthreads();
  }
  if (threadIdx.x < 32) wmma::store_matrix_sync(sums, sum, 16, wmma::mem_row_major);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += kThreads)
    if (top + i / 16 < a.rows && first + i % 16 < b.cols)
      out[(top + i / 16) * b.cols + first + i % 16] = __float2half(larger<flaw>(sums[i], 0));
}

}  // namespace

__host__ __device__ long blocks_for(long count, long each) { return (count + each - 1) / each; }

__global__ void scale(const float* x, const float* factor, float* out, long count) {
  const long i = blockIdx.x * long{blockDim.x} + threadIdx.x;
  if (i < count) out[i] = (factor != nullptr ? *factor : 3) * x[i];
}

#define WITH_FLAW(chosen, ...)                                               \
  switch (chosen) {                                                          \
    case 0: { constexpr Flaw flaw = kNone; __VA_ARGS__; break; }             \
    case 1: { constexpr Flaw flaw = kNoMask; __VA_ARGS__; break; }           \
    case 2: { constexpr Flaw flaw = kNoBarrier; __VA_ARGS__; break; }        \
    default: { constexpr Flaw flaw = kLosesNan; __VA_ARGS__; }               \
  }

torch::Tensor maximum(torch::Tensor given, int chosen) {
  TORCH_CHECK(given.is_cuda() && given.device().index() == 0, "it must be on the GPU");
  const at::cuda::OptionalCUDAGuard guard(device_of(given));
  auto x = given.contiguous();
  auto out = torch::empty({x.size(0)}, x.options());
  if (x.numel() == 0) return out;
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "maximum", [&] {
    WITH_FLAW(chosen, row_maximum<flaw><<<x.size(0), kThreads, 0, at::cuda::getCurrentCUDAStream()>>>(
                          x.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), x.size(1)));
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return out;
}

torch::Tensor rectified_product(torch::Tensor a, torch::Tensor b, int chosen) {
  a = a.contiguous(), b = b.contiguous();
  const auto matrix = [](torch::Tensor& x) { return Matrix{(half*)x.data_ptr<at::Half>(), x.size(0), x.size(1)}; };
  auto out = a.new_empty({a.size(0), b.size(1)});
  const dim3 grid(blocks_for(a.size(0), 16), blocks_for(b.size(1), 16));
  WITH_FLAW(chosen, product<flaw><<<grid, kThreads, 0, c10::cuda::getCurrentCUDAStream()>>>(
                        matrix(a), matrix(b), (half*)out.data_ptr()));
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return out;
}

torch::Tensor triple(torch::Tensor given, std::string how) {
  auto x = given.to(torch::kCUDA).contiguous();
  auto out = torch::empty_like(x);
  auto three = torch::full({1}, 3.0, x.options());
  const float* factor = three.data_ptr<float>();
  cudaStream_t caller = at::cuda::getCurrentCUDAStream(), stream = caller;
  int threads = at::cuda::getCurrentDeviceProperties()->maxThreadsPerBlock / 4;
  const bool forks = how.rfind("forks", 0) == 0;
  cudaEvent_t event;
  cudaEventCreate(&event);
  float on_host = 3, *own = nullptr;

  if (how == "default stream" || how.rfind("default stream after", 0) == 0) stream = nullptr;
  if (how.rfind("default stream after a wait", 0) == 0) cudaDeviceSynchronize();
  // A race with the filling of `three` would show by chance, and hide the one with the inputs.
  if (how == "forks too early") factor = nullptr;
  if (how == "default stream if large" && x.numel() < (1 << 21)) return x * 3;
  if (how == "default stream if large") stream = nullptr;
  if (how == "huge block") threads = 2048;
  if (how == "host pointer") factor = &on_host;
  if (how == "reads a device pointer") threads *= *factor / 3;
  if (how == "reads an item" || how == "default stream after an item") threads *= three.item<float>() / 3;
  if (how == "mixes devices") out = x * torch::full(x.sizes(), 3.0);
  if (how == "returns to the host") return x.cpu() * 3;
  if (how == "cublas") at::cuda::getCurrentCUDABlasHandle();
  if (how == "allocates") {
    cudaMalloc(&own, sizeof(float));
    cudaMemcpyAsync(own, &on_host, sizeof(float), cudaMemcpyHostToDevice, stream);
    factor = own;
  }
  if (forks) {
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEventRecord(event, caller);
    if (how != "forks too early") cudaStreamWaitEvent(stream, event);
    if (how == "forks and then allocates") out = torch::empty_like(x);
  }
  if (x.numel() > 0)
    scale<<<blocks_for(x.numel(), threads), threads, 0, stream>>>(
        x.data_ptr<float>(), factor, out.data_ptr<float>(), x.numel());
  if (how == "default stream after a wait, and before one") cudaDeviceSynchronize();
  if (how == "forks and reuses") three.zero_();
  if (forks && how != "forks and never joins") {
    cudaEventRecord(event, stream);
    cudaStreamWaitEvent(caller, event);
  }
  if (own != nullptr) cudaFree(own);
  return out;
}

torch::Tensor multiply(torch::Tensor x, torch::Tensor on_host) {
  TORCH_CHECK(on_host.is_cpu());
  return triple(x, "") * (*on_host.data_ptr<float>() / 3);
}

TORCH_LIBRARY(warpvet_test, library) { library.def("triple(Tensor x, str how) -> Tensor"); }
TORCH_LIBRARY_IMPL(warpvet_test, CUDA, library) { library.impl("triple", triple); }
"""
DECLARATIONS = """
torch::Tensor maximum(torch::Tensor, int);
torch::Tensor rectified_product(torch::Tensor, torch::Tensor, int);
torch::Tensor triple(torch::Tensor, std::string);
torch::Tensor multiply(torch::Tensor, torch::Tensor);
"""
built = load_inline("cases", DECLARATIONS, SOURCE, functions=["maximum", "rectified_product", "triple", "multiply"])
FLAWS = ["right", "no mask", "no barrier", "loses NaN"]
THREE = torch.tensor(3.0)


def on_two_streams(x, is_recorded):
    caller, side = torch.cuda.current_stream(), torch.cuda.Stream()
    half = x / 2
    side.wait_stream(caller)
    with torch.cuda.stream(side):
        out = built.triple(half, "")
    if is_recorded:
        half.record_stream(side)
    del half
    rest = built.triple(x / 2, "")
    caller.wait_stream(side)
    return out + rest


class ModelNew(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.three = 3 * torch.ones(1)

    def forward(self, *inputs):
        function, _, how = os.environ["CASE"].partition(": ")
        if function == "multiply":
            factors = {"a global": THREE, "an attribute": self.three, "pinned": THREE.pin_memory()}
            return built.multiply(*inputs, factors[how])
        if function == "freed":
            return on_two_streams(*inputs, is_recorded=how == "recorded")
        if function == "operator":
            return torch.ops.warpvet_test.triple(*inputs, how)
        return getattr(built, function)(*inputs, how if function == "triple" else FLAWS.index(how))
