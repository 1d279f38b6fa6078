// Where each kernel keeps things in shared memory, and what a chunk's record holds.
#pragma once

#include "recurrence/chunked/job.hpp"

namespace warpvet::recurrence::chunked {

Record record_for(const Problem& problem);

Places places_to_prepare(const Problem& problem);
/// For a block that takes `slabs` of V.
Places places_to_scan(const Problem& problem, int slabs, Direction direction);
Places places_for_gradients(const Problem& problem);
Places places_for_backward(const Problem& problem);

}  // namespace warpvet::recurrence::chunked
