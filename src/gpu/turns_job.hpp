#pragma once

#include <cstdint>

namespace warpvet::gpu {

/// Measures how long it takes to get so much of a shared GPU's time.
struct TurnsJob {
  std::uint64_t own_nanoseconds;
  std::uint64_t most_nanoseconds;  ///< On a GPU whose clock is coarse, no step of it counts as the kernel's own.
  std::uint64_t* nanoseconds;
};

}  // namespace warpvet::gpu
