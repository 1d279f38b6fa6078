// Normalised linear attention on tensor cores, for sm_80 and up. It holds nothing for its backward.
#pragma once

#include "recurrence/backends/backend.hpp"

namespace warpvet::recurrence::normalised {

const Backend& backend();

}  // namespace warpvet::recurrence::normalised
