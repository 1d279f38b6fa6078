#include "gpu/context.hpp"

#include <array>
#include <bit>
#include <chrono>
#include <thread>

#include "core/text.hpp"
#include "gpu/mapping.hpp"
#include "gpu/turns_job.hpp"

// The fat binary of kernels.cu, which the build embeds.
extern "C" const unsigned char warpvet_kernel_image[];

namespace warpvet::gpu {
namespace {

CUdevice open_device(int ordinal) {
  WARPVET_CUDA(cuInit, 0);
  int count = 0;
  WARPVET_CUDA(cuDeviceGetCount, &count);
  if (ordinal >= count) throw core::CannotJudge(core::cat("there is no cuda:", ordinal, "; found ", count, " GPU(s)"));
  CUdevice device = 0;
  WARPVET_CUDA(cuDeviceGet, &device, ordinal);
  return device;
}

/// A copy would spin for as long. The judge's context may be its caller's, so its flags are not ours to change.
void sleep_until_idle() {
  CUevent event = nullptr;
  WARPVET_CUDA(cuEventCreate, &event, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
  const std::unique_ptr<CUevent_st, decltype(&cuEventDestroy)> owner(event, WARPVET_DRIVER(cuEventDestroy));
  WARPVET_CUDA(cuEventRecord, event, nullptr);
  WARPVET_CUDA(cuEventSynchronize, event);
}

}  // namespace

Context::Context(int ordinal) : ordinal_(ordinal) {
  WARPVET_CUDA(cuDevicePrimaryCtxRetain, &context_, open_device(ordinal));
  const Scope scope(*this);
  CUmodule module = nullptr;
  WARPVET_CUDA(cuModuleLoadData, &module, warpvet_kernel_image);
  for (const char* name : {"fill", "fingerprint", "running_sum", "compare", "poison", "check_canaries", "time_turns"}) {
    WARPVET_CUDA(cuModuleGetFunction, &kernels_[name], module, name);
  }
}

Context& Context::of(int ordinal) {
  static std::mutex mutex;
  // Never destroyed: tensors may outlive static destructors.
  static auto& contexts = *new std::map<int, Context>;
  const std::scoped_lock lock(mutex);
  return contexts.try_emplace(ordinal, ordinal).first->second;
}

std::shared_ptr<core::Storage> Context::allocate(std::size_t bytes) {
  const Scope scope(*this);
  return std::make_shared<Mapping>(*this, ordinal_, bytes, Mapping::Sharing::exported);
}

/// Mapping memory takes a lock that every process on the GPU shares, so these pages are kept.
std::shared_ptr<core::Storage> Context::borrow(std::size_t bytes) {
  const std::scoped_lock lock(lending_);
  for (const auto& storage : lent_) {
    if (storage.use_count() == 1 && storage->size() >= bytes) return storage;
  }
  const Scope scope(*this);
  return lent_.emplace_back(std::make_shared<Mapping>(*this, ordinal_, bytes, Mapping::Sharing::none));
}

std::shared_ptr<core::Storage> Context::adopt(int descriptor, std::size_t bytes) {
  const Scope scope(*this);
  return std::make_shared<Mapping>(*this, ordinal_, bytes, descriptor);
}

void Context::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  const Scope scope(*this);
  sleep_until_idle();
  WARPVET_CUDA(cuMemcpyAsync, std::bit_cast<CUdeviceptr>(to), std::bit_cast<CUdeviceptr>(from), bytes, nullptr);
  WARPVET_CUDA(cuStreamSynchronize, nullptr);
}

void Context::launch(const std::string& kernel, core::Dim3 grid, core::Dim3 block, std::span<void*> arguments,
                     core::Stream stream) {
  const Scope scope(*this);
  WARPVET_CUDA(cuLaunchKernel, kernels_.at(kernel), grid.x, grid.y, grid.z, block.x, block.y, block.z, 0,
               std::bit_cast<CUstream>(stream), arguments.data(), nullptr);
}

core::Launcher& launcher(int ordinal) { return Context::of(ordinal); }

DeviceInfo describe(int ordinal) {
  const CUdevice device = open_device(ordinal);
  DeviceInfo info;
  std::array<char, 256> name{};
  WARPVET_CUDA(cuDeviceGetName, name.data(), name.size() - 1, device);
  info.name = name.data();
  std::size_t memory = 0;
  WARPVET_CUDA(cuDeviceTotalMem, &memory, device);
  info.memory = static_cast<std::int64_t>(memory);
  WARPVET_CUDA(cuDeviceGetAttribute, &info.major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  WARPVET_CUDA(cuDeviceGetAttribute, &info.minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  WARPVET_CUDA(cuDeviceGetAttribute, &info.shared_memory_limit, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
               device);
  return info;
}

std::int64_t free_memory(int ordinal) {
  std::size_t free = 0;
  std::size_t total = 0;
  try {
    const Context::Scope scope(Context::of(ordinal));
    WARPVET_CUDA(cuMemGetInfo, &free, &total);
  } catch (const OutOfMemory&) {
    return 0;
  }
  return static_cast<std::int64_t>(free);
}

double share_of_time(int ordinal) {
  Context& context = Context::of(ordinal);
  std::uint64_t elapsed = 0;
  const auto result = context.borrow(sizeof elapsed);
  // A turn lasts about 2 ms.
  TurnsJob job{5'000'000, 250'000'000, reinterpret_cast<std::uint64_t*>(result->data())};
  std::array<void*, 1> arguments{&job};
  context.launch("time_turns", {1, 1, 1}, {1, 1, 1}, arguments, 0);
  context.copy(&elapsed, job.nanoseconds, sizeof elapsed);
  return static_cast<double>(job.own_nanoseconds) / static_cast<double>(elapsed);
}

void sleep_while_waiting(int ordinal) {
  WARPVET_CUDA(cuDevicePrimaryCtxSetFlags, open_device(ordinal), CU_CTX_SCHED_BLOCKING_SYNC);
}

void delay_stream(int ordinal, core::Stream stream, int milliseconds) {
  const Context::Scope scope(Context::of(ordinal));
  const auto sleep = [](void* time) {
    std::this_thread::sleep_for(std::chrono::milliseconds(std::bit_cast<std::intptr_t>(time)));
  };
  WARPVET_CUDA(cuLaunchHostFunc, std::bit_cast<CUstream>(stream), sleep,
               std::bit_cast<void*>(std::intptr_t{milliseconds}));
}

}  // namespace warpvet::gpu
