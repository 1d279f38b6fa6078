// What TMA knows of a tensor. Compiled for the host and for the GPU.
#pragma once

namespace warpvet::recurrence {

/// A CUtensorMap.
struct alignas(64) TensorMap {
  unsigned char bytes[128];
};

}  // namespace warpvet::recurrence
