// Landlock, with which any process can give up its own access to files. It needs Linux 5.13, and no privilege.
#pragma once

#include "runner/sandbox/confinement.hpp"

namespace warpvet::runner {

/// What it now keeps from the process.
struct Landlock {
  bool files = false;    ///< All but those of the confinement, and the memory of every process but its own children.
  bool signals = false;  ///< To any process but its own children. This needs Linux 6.12.
};

Landlock apply_landlock(const Confinement& confinement);

}  // namespace warpvet::runner
