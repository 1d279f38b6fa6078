// A filter of system calls, for what neither a namespace nor Landlock is keeping from a worker.
#pragma once

namespace warpvet::runner {

/// The user's keyrings and io_uring are always denied.
struct Denials {
  bool sockets = false;          ///< Every connection. A socket pair still works.
  bool other_processes = false;  ///< Their limits, and System V's shared memory, semaphores and queues.
  bool signals = false;          ///< To any process but this one and its group.
  bool file_attributes = false;  ///< Modes, owners and times, which Landlock lets a process change on any file.
};

/// False if the system has no seccomp.
bool apply_seccomp(const Denials& denials);

}  // namespace warpvet::runner
