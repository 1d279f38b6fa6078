#include "sim/tensor_map.hpp"

namespace warpvet::sim {
namespace {

constexpr auto kElementBits = std::to_array<u32>({8, 16, 32, 32, 64, 64, 16, 32, 32, 64, 16, 32, 32, 4, 4, 6});

}  // namespace

u32 TensorMap::element_bits() const { return kElementBits.at(element); }

u32 TensorMap::bytes_in_piece() const {
  return static_cast<Element>(element) >= Element::b4_padded ? 2 * element_bits() : 16;
}

std::string TensorMap::flaw() const {
  if (last_dimension >= kMostRank || element >= kElementBits.size() || swizzle > 3)
    return "its rank, type or swizzle is out of range";
  if (address % 16 != 0) return "its address is not a multiple of 16";
  u64 box_bits = element_bits();
  for (u32 axis = 0; axis <= last_dimension; ++axis) {
    if (sizes[axis] == 0) return "a size is zero";
    if (box[axis] == 0 || box[axis] > 256) return "a side of its box is not from 1 to 256";
    if (steps[axis] == 0 || steps[axis] > 8) return "an element stride is not from 1 to 8";
    if (axis != 0 && (strides[axis - 1] % 16 != 0 || strides[axis - 1] >> 40 != 0))
      return "a stride is not a multiple of 16 bytes under 2^40";
    box_bits *= box[axis];
  }
  if (bytes_in_piece() != 16 && (box[0] != 128 || sizes[0] % 128 != 0))
    return "its elements are padded, and its box is not 128 wide or its rows are not a multiple of that";
  if (sizes[0] * element_bits() % 8 != 0) return "its rows do not end on a byte";
  const u32 row_bytes = box[0] * element_bits() * 2 / bytes_in_piece();
  if (box[0] * element_bits() % (8 * bytes_in_piece()) != 0) return "a row of its box is not a multiple of 16 bytes";
  if (swizzle != 0 && row_bytes > 16U << swizzle) return "a row of its box is longer than its swizzle";
  if (box_bits > 1 << 21) return "its box is larger than shared memory";
  return "";
}

}  // namespace warpvet::sim
