// Element types, and reading one element of any of them. Compiled for the host and for the GPU.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define WARPVET_PORTABLE __host__ __device__ inline
#else
#define WARPVET_PORTABLE inline
#endif

namespace warpvet::core {

enum class DType : std::uint8_t { f64, f32, f16, bf16, i64, i32, i16, i8, u8, boolean };
inline constexpr int kDTypeCount = 10;

WARPVET_PORTABLE int size_of(DType type) {
  if (type == DType::f64 || type == DType::i64) return 8;
  if (type == DType::f32 || type == DType::i32) return 4;
  if (type == DType::f16 || type == DType::bf16 || type == DType::i16) return 2;
  return 1;
}

WARPVET_PORTABLE bool is_float(DType type) { return type <= DType::bf16; }
WARPVET_PORTABLE bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }

template <class To, class From>
WARPVET_PORTABLE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

WARPVET_PORTABLE float from_bf16(std::uint16_t bits) { return bit_cast<float>(std::uint32_t{bits} << 16); }

WARPVET_PORTABLE float from_f16(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t magnitude = (bits & 0x7FFFU) << 13;
  if ((bits & 0x7C00U) == 0x7C00U) return bit_cast<float>(sign | magnitude | 0x7F800000U);
  // The product moves the exponent to fp32's bias, and normalises a subnormal on the way.
  return bit_cast<float>(sign | magnitude) * 0x1p112F;
}

/// A flat array of any element type, in host or device memory.
struct Elements {
  const void* data = nullptr;
  DType type = DType::f32;

  template <class T>
  WARPVET_PORTABLE T as(std::int64_t index) const {
    return static_cast<const T*>(data)[index];
  }

  WARPVET_PORTABLE std::uint64_t bits(std::int64_t index) const {
    switch (size_of(type)) {
      case 8:
        return as<std::uint64_t>(index);
      case 4:
        return as<std::uint32_t>(index);
      case 2:
        return as<std::uint16_t>(index);
      default:
        return as<std::uint8_t>(index);
    }
  }

  WARPVET_PORTABLE double operator[](std::int64_t index) const {
    if (type == DType::f32) return as<float>(index);
    switch (type) {
      case DType::f64:
        return as<double>(index);
      case DType::f16:
        return from_f16(as<std::uint16_t>(index));
      case DType::bf16:
        return from_bf16(as<std::uint16_t>(index));
      case DType::i64:
        return static_cast<double>(as<std::int64_t>(index));
      case DType::i32:
        return as<std::int32_t>(index);
      case DType::i16:
        return as<std::int16_t>(index);
      case DType::i8:
        return as<std::int8_t>(index);
      default:
        return as<std::uint8_t>(index);
    }
  }
};

}  // namespace warpvet::core
