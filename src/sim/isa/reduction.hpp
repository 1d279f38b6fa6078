// The operations by which atom, red, redux and the reducing bulk copies combine two values.
#pragma once

#include "sim/isa/families.hpp"

namespace warpvet::sim::isa {

struct Reduction {
  enum class Operation : u8 { add, min, max, bit_and, bit_or, bit_xor, increment, decrement, exchange, swap };

  static Operation take_operation(Decoder& decoder);

  /// `third` is what a compare-and-swap puts in.
  u64 operator()(u64 old, u64 value, u64 third = 0) const;
  /// The same for a run of values in memory. The results take the place of `values`.
  void combine(std::byte* values, const std::byte* old, u32 bytes) const;

  Operation operation;
  Type type;
  /// The unit that serves global memory flushes f32 subnormals, and passes an f64 NaN on as it is.
  bool is_global = false;
};

}  // namespace warpvet::sim::isa
