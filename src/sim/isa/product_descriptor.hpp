// The instruction descriptor of a tcgen05.mma.
#pragma once

#include <optional>

#include "sim/math/tensor_core.hpp"

namespace warpvet::sim::isa {

/// The last three are block-scaled.
enum class ProductKind : u8 { f16, tf32, f8f6f4, i8, mxf8f6f4, mxf4, mxf4nvf4 };

struct ProductDescriptor {
  /// Empty if it is illegal.
  static std::optional<ProductDescriptor> from(u32 bits, ProductKind kind, bool is_paired);

  u32 rows, columns;  ///< Of the whole product, which a pair shares.
  Accumulator accumulator;
  FactorType a_type, b_type;
  bool negates_a, negates_b, a_is_mn_major, b_is_mn_major;
  /// The first byte of each word of scales that counts.
  u32 a_scale_byte, b_scale_byte;
  bool has_e4m3_scales;
};

}  // namespace warpvet::sim::isa
