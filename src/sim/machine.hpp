// The simulator as a Launcher, so that host code written for a GPU drives it unchanged.
#pragma once

#include "sim/module.hpp"

namespace warpvet::sim {

/// A launch showed a fault.
struct Fault : std::runtime_error {
  explicit Fault(Finding found) : std::runtime_error(found.message), finding(std::move(found)) {}
  Finding finding;
};

class Machine final : public core::Launcher {
 public:
  explicit Machine(std::string_view ptx) : module_(ptx) {}

  /// The bytes are poisoned. Kernels can touch these and no others.
  std::shared_ptr<core::Storage> allocate(std::size_t bytes) override;
  std::shared_ptr<core::Storage> adopt(int descriptor, std::size_t bytes) override;
  void copy(void* to, const void* from, std::size_t bytes) override;
  /// It has finished on return. Throws Fault.
  void launch(const std::string& kernel, core::Dim3 grid, core::Dim3 block, std::span<void*> arguments,
              core::Stream stream) override;

  /// The seed, budgets and dynamic shared memory of the launches to come.
  Launch settings;
  Result last_result;

 private:
  Module module_;
  std::vector<std::weak_ptr<core::Storage>> storages_;
};

}  // namespace warpvet::sim
