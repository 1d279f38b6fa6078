// A GPU's stream as a Queue. A build without nvcc has the same functions, and they say so.
#pragma once

#include <memory>

#include "recurrence/plan/approval.hpp"
#include "recurrence/queue.hpp"

namespace warpvet::recurrence::cuda {

/// It makes no context.
Card describe(int ordinal);

/// For one call on one thread, where the GPU's primary context is current while it lives.
std::unique_ptr<Queue> open_queue(int ordinal, core::Stream stream);

}  // namespace warpvet::recurrence::cuda
