// What the guarded heap asks of its two kernels.
#pragma once

#include <cstdint>

namespace warpvet::gpu {

/// Reads as NaN in every float type, so that a stray read which matters shows in the output.
inline constexpr std::uint8_t kCanary = 0xFF;

/// [begin, payload) and [payload_end, end) are margins. `begin` and `end` are multiples of 16.
struct Extent {
  std::uint64_t begin;
  std::uint64_t payload;
  std::uint64_t payload_end;
  std::uint64_t end;
};

struct PoisonJob {
  Extent extent;
  std::uint8_t poison;
};

struct StrayWrite {
  std::int64_t offset;  ///< From the tensor's start.
  std::int64_t tensor_bytes;
  std::uint32_t found;
};

struct CanaryJob {
  const Extent* extents;
  StrayWrite* result;
};

}  // namespace warpvet::gpu
