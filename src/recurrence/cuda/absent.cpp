#include <stdexcept>

#include "recurrence/cuda/cuda.hpp"

namespace warpvet::recurrence::cuda {
namespace {

[[noreturn]] void refuse() {
  throw std::runtime_error(
      "this warpvet was built without nvcc, so it has only the CPU path; build it again with nvcc");
}

}  // namespace

Card describe(int /*ordinal*/) { refuse(); }
std::unique_ptr<Queue> open_queue(int /*ordinal*/, core::Stream /*stream*/) { refuse(); }

}  // namespace warpvet::recurrence::cuda
