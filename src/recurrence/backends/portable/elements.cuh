// Reads and writes an element whose dtype is known only at run time, and sums over a warp.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "recurrence/problem.hpp"
#include "recurrence/view.hpp"

namespace warpvet::recurrence::portable {

inline constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

__device__ __forceinline__ float load(const void* data, core::DType dtype, std::int64_t index) {
  if (dtype == core::DType::f32) return static_cast<const float*>(data)[index];
  const unsigned short bits = static_cast<const unsigned short*>(data)[index];
  return dtype == core::DType::f16 ? __half2float(__ushort_as_half(bits)) : __uint_as_float(unsigned{bits} << 16);
}

__device__ __forceinline__ void store(void* data, core::DType dtype, std::int64_t index, float value) {
  if (dtype == core::DType::f32) {
    static_cast<float*>(data)[index] = value;
  } else {
    static_cast<unsigned short*>(data)[index] = dtype == core::DType::f16
                                                    ? __half_as_ushort(__float2half_rn(value))
                                                    : __bfloat16_as_ushort(__float2bfloat16_rn(value));
  }
}

// An absent tensor reads as zeros, and is not written.
__device__ __forceinline__ float load(const View& view, std::int64_t index) {
  return view.data == nullptr ? 0 : load(view.data, view.dtype, index);
}

__device__ __forceinline__ void store(const View& view, std::int64_t index, float value) {
  if (view.data != nullptr) store(view.data, view.dtype, index, value);
}

/// The channels of one token and head.
struct Row {
  __device__ Row(const Rows& rows, core::DType type, int batch, int token, int head)
      : data(rows.data),
        dtype(type),
        start(batch * rows.batch_stride + token * rows.token_stride + head * rows.head_stride) {}

  __device__ float operator[](int channel) const { return load(data, dtype, start + channel); }
  __device__ void set(int channel, float value) const { store(data, dtype, start + channel, value); }

  void* data;
  core::DType dtype;
  std::int64_t start;
};

__device__ __forceinline__ int lane() { return threadIdx.x % 32; }
__device__ __forceinline__ int warp() { return threadIdx.x / 32; }

/// Every lane gets the same bits.
__device__ __forceinline__ float warp_sum(float value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(kWholeWarp, value, distance);
  return value;
}

}  // namespace warpvet::recurrence::portable
