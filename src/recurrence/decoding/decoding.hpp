// The functions that go token by token, where no gradient is wanted: one launch that reads every tensor where it lies.
#pragma once

#include "recurrence/plan/call.hpp"
#include "recurrence/queue.hpp"

namespace warpvet::recurrence::decoding {

/// `offsets` are the call's, made safe, or null if it has none.
void launch(Queue& queue, const ops::Call& call, const Problem& sizes, const int* offsets, const ops::Outputs& out);

}  // namespace warpvet::recurrence::decoding
