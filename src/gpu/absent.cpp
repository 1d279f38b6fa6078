// The GPU interface in a build that found no nvcc.
#include "core/error.hpp"
#include "gpu/gpu.hpp"

namespace warpvet::gpu {
namespace {

[[noreturn]] void refuse() {
  throw core::CannotJudge("this warpvet was built without nvcc, so it has no GPU kernels; install it again with nvcc");
}

}  // namespace

DeviceInfo describe(int /*ordinal*/) { refuse(); }
core::Launcher& launcher(int /*ordinal*/) { refuse(); }
std::int64_t free_memory(int /*ordinal*/) { refuse(); }
double share_of_time(int /*ordinal*/) { refuse(); }
void sleep_while_waiting(int /*ordinal*/) { refuse(); }
void delay_stream(int /*ordinal*/, core::Stream /*stream*/, int /*milliseconds*/) { refuse(); }
std::shared_ptr<core::Storage> allocate_hollow(int /*ordinal*/, std::size_t /*bytes*/, std::uint8_t /*fill*/) {
  refuse();
}
void* heap_allocate(int /*ordinal*/, std::size_t /*bytes*/, core::Stream /*stream*/) { refuse(); }
void heap_free(int /*ordinal*/, void* /*address*/) { refuse(); }
void heap_configure(int /*ordinal*/, HeapSettings /*settings*/) { refuse(); }
HeapReport heap_inspect(int /*ordinal*/) { refuse(); }

}  // namespace warpvet::gpu
