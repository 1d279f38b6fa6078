// What the host must know of the image that was compiled for a Config.
#pragma once

#include <string>

#include "recurrence/math/config.hpp"

namespace warpvet::recurrence::chunked {

/// Of the image that serves such a member. One that has no gate may run with a scalar gate of zero.
Config config_for(Architecture architecture, Gate gate, Erase erase, int keys, int values);

/// As src/recurrence/CMakeLists.txt names it.
std::string image_name(const Config& config, core::DType dtype);

/// In bytes: of a Record, and of each kernel's shared memory.
struct Sizes {
  std::size_t record, prepare, forward_scan, channel_scan, reverse_scan, gradients, backward, thin_scan;
};

const Sizes& sizes_of(const Config& config);

}  // namespace warpvet::recurrence::chunked
