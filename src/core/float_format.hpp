// Names and limits of the element types.
#pragma once

#include <array>
#include <string_view>

#include "core/dtype.hpp"

namespace warpvet::core {

/// PyTorch's names, in the order of DType.
inline constexpr std::array<std::string_view, kDTypeCount> kDTypeNames = {
    "float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool"};

struct FloatFormat {
  double roundoff;  ///< The largest relative error of one rounding.
  double smallest_normal;
  double largest;

  double smallest_subnormal() const { return smallest_normal * (2 * roundoff); }
};

inline FloatFormat format_of(DType type) {
  switch (type) {
    case DType::f64:
      return {0x1p-53, 0x1p-1022, 0x1.fffffffffffffp1023};
    case DType::f16:
      return {0x1p-11, 0x1p-14, 65504};
    case DType::bf16:
      return {0x1p-8, 0x1p-126, 0x1.fep127};
    default:
      return {0x1p-24, 0x1p-126, 0x1.fffffep127};
  }
}

}  // namespace warpvet::core
