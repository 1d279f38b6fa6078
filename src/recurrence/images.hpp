// The kernel images that the build embeds, with cmake/KernelImages.cmake.
#pragma once

#include <string_view>

namespace warpvet::recurrence {

// Each is empty if there is no such image.
std::string_view machine_code(std::string_view image);
/// What the machine code was assembled from, in xz. Only the Python extension holds it, for the simulator.
std::string_view compressed_ptx(std::string_view image);

}  // namespace warpvet::recurrence
