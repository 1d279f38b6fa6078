// Confines a worker with namespaces where the system allows them, and with Landlock and seccomp where it does not.
#pragma once

#include "runner/sandbox/confinement.hpp"
#include "runner/sandbox/namespaces.hpp"

namespace warpvet::runner {

/// The steps come in the order of the methods, each in a child of the process that took the one before.
class Sandbox {
 public:
  explicit Sandbox(const Confinement& confinement) : confinement_(confinement), namespaces_(enter_namespaces()) {}

  /// If so, the next child is the first process of a new PID namespace.
  bool has_own_processes() const { return namespaces_.processes; }
  /// In the supervisor, which shares the worker's view of the files.
  void change_root();
  /// In the worker. Neither it nor its children can undo this.
  Guards lock() const;

 private:
  const Confinement& confinement_;
  Namespaces namespaces_;
  Root root_;
};

}  // namespace warpvet::runner
