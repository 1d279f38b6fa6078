#pragma once

#include <nanobind/nanobind.h>

#include "recurrence/queue.hpp"

namespace warpvet::bindings {

/// Hands each launch to a Simulator of python/warpvet/ops/_simulator.py. It takes the GIL when it needs it.
class SimulatorQueue final : public recurrence::Queue {
 public:
  explicit SimulatorQueue(nanobind::handle simulator) : simulator_(simulator) {}

  int multiprocessors() const override;
  recurrence::TensorMap map(const recurrence::TensorMapping& mapping) override;

 private:
  void submit(const recurrence::KernelCall& call, const void* argument, std::size_t bytes) override;

  nanobind::handle simulator_;
};

}  // namespace warpvet::bindings
