// The process that stands between the warm parent and one worker, and outlives everything that the worker starts.
#pragma once

#include "runner/channel.hpp"
#include "runner/sandbox/confinement.hpp"

namespace warpvet::runner {

/// Forks a confined worker, and returns only in it. `control` is told the guards that hold, and later how the worker
/// ended. When its other end closes, the worker and all its descendants are killed. `handed_on` is the worker's alone.
void keep_worker(Channel control, const Confinement& confinement, std::span<Descriptor> handed_on);

/// Confines a process that does nothing, and returns the guards that held. `folder` must be empty.
core::Value try_guards(const std::string& folder);

}  // namespace warpvet::runner
