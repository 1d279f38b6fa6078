// Linux namespaces round a worker. Each step may be refused by the system, and says whether it held.
#pragma once

#include <string>
#include <vector>

namespace warpvet::runner {

struct Isolation {
  bool mounts = false;
  bool network = false;
  bool processes = false;  ///< From the next fork on.
};

Isolation enter_namespaces();

/// Gives the process its own /proc and /dev/shm, and makes all else read-only but `writable`.
/// Needs a mount namespace of its own. True if nothing else is left writable.
bool seal_file_system(const std::vector<std::string>& writable, bool own_processes);

/// So that neither the process nor its children can undo the above.
void drop_privileges();

}  // namespace warpvet::runner
