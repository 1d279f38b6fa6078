// The process that stands between the fork server and one worker, and outlives everything that the worker starts.
#pragma once

#include "runner/protocol/channel.hpp"
#include "runner/sandbox/confinement.hpp"

namespace warpvet::runner {

/// How a worker ended.
struct Ending {
  int exit_status = 0;
  int signal = 0;
  std::int64_t memory = 0;  ///< What it held, if it was killed for going over its limit.

  WARPVET_FIELDS(Ending, exit_status, signal, memory)
};

/// Forks a confined worker, and returns only in it. `control` is sent the Guards, and later the Ending.
/// When its other end closes, the worker and all its descendants are killed. `handed_on` is the worker's alone.
/// The microseconds for which they wait for a core are added to `stalls`, an eventfd.
void supervise_worker(Channel control, Descriptor stalls, const Confinement& confinement,
                      std::span<Descriptor> handed_on);

/// Confines a process that does nothing, and returns the guards that held. `folder` must be empty.
Guards try_guards(const std::string& folder);

}  // namespace warpvet::runner
