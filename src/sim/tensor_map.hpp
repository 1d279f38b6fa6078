// What the tensor memory accelerator knows of a tensor. The ISA leaves its 128 bytes opaque, so this layout is ours.
#pragma once

#include <string>

#include "sim/lanes.hpp"

namespace warpvet::sim {

struct TensorMap {
  /// In the order of tensormap.replace.
  enum class Element : u8 {
    u8,
    u16,
    u32,
    s32,
    u64,
    s64,
    f16,
    f32,
    f32_ftz,
    f64,
    bf16,
    tf32,
    tf32_ftz,
    b4,
    b4_padded,
    b6_padded
  };
  static constexpr u32 kMostRank = 5;

  // Innermost first.
  u64 address = 0;
  std::array<u64, kMostRank - 1> strides{};  ///< In bytes, from the second dimension.
  std::array<u32, kMostRank> sizes{};
  std::array<u32, kMostRank> box{};
  std::array<u32, kMostRank> steps{1, 1, 1, 1, 1};
  u32 last_dimension = 0;
  u32 element = 0;
  u32 interleave = 0;
  u32 swizzle = 0;  ///< None, or rows of 32, 64 or 128 bytes.
  u32 fills_nan = 0;
  u32 swizzle_atom = 0;
  u32 unused = 0;

  u32 element_bits() const;
  /// How much of the tensor 16 bytes of shared memory hold. It is less where sixteen narrow elements are padded.
  u32 bytes_in_piece() const;
  /// Empty if the driver would accept it.
  std::string flaw() const;
};

static_assert(sizeof(TensorMap) == 128);

}  // namespace warpvet::sim
