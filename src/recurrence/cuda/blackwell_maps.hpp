// Works round a fault in the tensor maps that NVIDIA's drivers encode for Blackwell.
#pragma once

#include "recurrence/queue.hpp"

namespace warpvet::recurrence::cuda {

/// Bit 85 may be set only if the tensor spans 128 KiB. Drivers also set it for a smaller tensor that is not dense, and
/// TMA then faults now and then (the known issues of release 595.71.05). A mended driver clears it itself, so the
/// driver's version does not matter.
inline void mend(TensorMap& map, const TensorMapping& mapping, int capability) {
  constexpr int kBit = 85;
  std::uint64_t span = mapping.sizes[0] * core::size_of(mapping.dtype);
  for (std::size_t axis = 1; axis < mapping.sizes.size(); ++axis)
    span += (mapping.sizes[axis] - 1) * mapping.byte_strides[axis - 1];
  if (capability / 10 == 10 && span < 128 * 1024) map.bytes[kBit / 8] &= ~(1U << kBit % 8);
}

}  // namespace warpvet::recurrence::cuda
