// Where the recurrence's kernels run, in order: a stream of a GPU, or the simulator.
#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "core/dtype.hpp"
#include "core/launcher.hpp"
#include "recurrence/tensor_map.hpp"

namespace warpvet::recurrence {

/// A tensor of four dimensions, innermost first. A box's rows are 128 bytes, and are swizzled by as many.
struct TensorMapping {
  const void* data;
  core::DType dtype;
  std::array<std::uint64_t, 4> sizes;
  std::array<std::uint64_t, 3> byte_strides;
  std::array<std::uint32_t, 4> box;
};

struct KernelCall {
  std::string image;  ///< As the build names it.
  std::string kernel;
  core::Dim3 grid;
  unsigned threads;
  std::size_t shared_bytes = 0;
};

class Queue {
 public:
  virtual ~Queue() = default;
  virtual int multiprocessors() const = 0;
  virtual TensorMap map(const TensorMapping& mapping) = 0;

  /// Every kernel takes one struct. An empty grid launches nothing.
  template <class Argument>
  void launch(const KernelCall& call, const Argument& argument) {
    if (call.grid.x > 0 && call.grid.y > 0 && call.grid.z > 0) submit(call, &argument, sizeof argument);
  }

 private:
  virtual void submit(const KernelCall& call, const void* argument, std::size_t bytes) = 0;
};

}  // namespace warpvet::recurrence
