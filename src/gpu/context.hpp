#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "gpu/driver.hpp"
#include "gpu/gpu.hpp"

namespace warpvet::gpu {

/// A GPU's primary context, with the verifier's kernels loaded.
class Context final : public core::Launcher {
 public:
  /// Makes the context current in this thread for its lifetime, and then puts back the one that was.
  class Scope {
   public:
    explicit Scope(const Context& context) { WARPVET_CUDA(cuCtxPushCurrent, context.context_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { WARPVET_DRIVER(cuCtxPopCurrent)(&popped_); }

   private:
    CUcontext popped_ = nullptr;
  };

  explicit Context(int ordinal);
  static Context& of(int ordinal);

  std::shared_ptr<core::Storage> allocate(std::size_t bytes) override;
  std::shared_ptr<core::Storage> borrow(std::size_t bytes) override;
  std::shared_ptr<core::Storage> adopt(int descriptor, std::size_t bytes) override;
  void copy(void* to, const void* from, std::size_t bytes) override;
  void launch(const std::string& kernel, core::Dim3 grid, core::Dim3 block, std::span<void*> arguments,
              core::Stream stream) override;

 private:
  int ordinal_;
  CUcontext context_ = nullptr;
  std::map<std::string, CUfunction> kernels_;
  std::mutex lending_;
  std::vector<std::shared_ptr<core::Storage>> lent_;
};

}  // namespace warpvet::gpu
