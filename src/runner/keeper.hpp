// The process that stands between the warm parent and one worker, and outlives everything that the worker starts.
#pragma once

#include "runner/channel.hpp"

namespace warpvet::runner {

struct Confinement {
  std::vector<std::string> writable;
  std::int64_t memory_limit;
};

/// Forks a confined worker, and returns only in it. `control` is told the guards that hold, and later how the worker
/// ended. When its other end closes, the worker and all its descendants are killed. `handed_on` is the worker's alone.
void keep_worker(Channel control, const Confinement& confinement, std::span<Descriptor> handed_on);

}  // namespace warpvet::runner
