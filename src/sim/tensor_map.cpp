#include "sim/tensor_map.hpp"

namespace warpvet::sim {
namespace {

constexpr auto kElementBytes = std::to_array<u32>({1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4});

}  // namespace

u32 TensorMap::element_bytes() const { return kElementBytes.at(element); }

std::string TensorMap::flaw() const {
  if (last_dimension >= kMostRank || element >= kElementBytes.size() || swizzle > 3)
    return "its rank, type or swizzle is out of range";
  if (address % 16 != 0) return "its address is not a multiple of 16";
  u64 box_bytes = element_bytes();
  for (u32 axis = 0; axis <= last_dimension; ++axis) {
    if (sizes[axis] == 0) return "a size is zero";
    if (box[axis] == 0 || box[axis] > 256) return "a side of its box is not from 1 to 256";
    if (steps[axis] == 0 || steps[axis] > 8) return "an element stride is not from 1 to 8";
    if (axis != 0 && (strides[axis - 1] % 16 != 0 || strides[axis - 1] >> 40 != 0))
      return "a stride is not a multiple of 16 bytes under 2^40";
    box_bytes *= box[axis];
  }
  const u32 row_bytes = box[0] * element_bytes();
  if (row_bytes % 16 != 0) return "a row of its box is not a multiple of 16 bytes";
  if (swizzle != 0 && row_bytes > 16U << swizzle) return "a row of its box is longer than its swizzle";
  if (box_bytes > 1 << 18) return "its box is larger than shared memory";
  return "";
}

}  // namespace warpvet::sim
