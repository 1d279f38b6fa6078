// The chunked back ends, which share their host's side and differ in their kernels.
#pragma once

#include <vector>

#include "recurrence/backends/backend.hpp"

namespace warpvet::recurrence::chunked {

/// `capability` is 10 * major + minor, from 80 up. A card that has no kernels of its own takes those for 80.
const Backend& backend_for(int capability);

/// Blackwell's kernels have never run on a card, so each card must first pass the self-test.
bool needs_self_test(int capability);

/// Of all that such a card may run.
std::vector<std::string> image_names(int capability);

}  // namespace warpvet::recurrence::chunked
