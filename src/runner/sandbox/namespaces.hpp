// Linux namespaces round a worker. The system may refuse any step, so each says whether it held.
#pragma once

#include "runner/sandbox/confinement.hpp"

namespace warpvet::runner {

struct Namespaces {
  bool mounts = false;
  bool network = false;
  bool processes = false;  ///< From the next fork on.
};

Namespaces enter_namespaces();

struct Root {
  bool entered = false;    ///< Only what the confinement names exists.
  bool read_only = false;  ///< Only its writable folders, and private temporary ones, can be written.
  bool own_proc = false;   ///< /proc shows no process but the namespace's.
};

/// Builds a root folder that holds only what the worker may see, and enters it. Needs a mount namespace.
Root enter_new_root(const Confinement& confinement, bool own_processes);

}  // namespace warpvet::runner
