#include <bit>
#include <fstream>
#include <map>
#include <mutex>

#include "core/text.hpp"
#include "gpu/driver.hpp"
#include "recurrence/cuda/blackwell_maps.hpp"
#include "recurrence/cuda/cuda.hpp"
#include "recurrence/images.hpp"

namespace warpvet::recurrence::cuda {
namespace {

CUdevice open_device(int ordinal) {
  WARPVET_CUDA(cuInit, 0);
  int count = 0;
  WARPVET_CUDA(cuDeviceGetCount, &count);
  if (ordinal < 0 || ordinal >= count)
    throw core::UsageError(core::cat("the device must be one of the ", count, " GPU(s), and is ", ordinal));
  CUdevice device = 0;
  WARPVET_CUDA(cuDeviceGet, &device, ordinal);
  return device;
}

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  WARPVET_CUDA(cuDeviceGetAttribute, &value, which, device);
  return value;
}

int capability_of(CUdevice device) {
  return 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

/// Lets this thread load a module while a stream is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { WARPVET_CUDA(cuThreadExchangeStreamCaptureMode, &other_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange_(&other_); }

 private:
  decltype(&cuThreadExchangeStreamCaptureMode) exchange_ = WARPVET_DRIVER(cuThreadExchangeStreamCaptureMode);
  CUstreamCaptureMode other_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// A GPU's primary context, which PyTorch shares, and the kernels that have been loaded into it.
class Gpu {
 public:
  explicit Gpu(int ordinal)
      : device_(open_device(ordinal)),
        multiprocessors_(attribute(device_, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)),
        capability_(capability_of(device_)) {
    WARPVET_CUDA(cuDevicePrimaryCtxRetain, &context_, device_);
  }

  static Gpu& of(int ordinal) {
    static std::mutex mutex;
    // Never destroyed: other threads may launch while the process ends.
    static auto& all = *new std::map<int, Gpu>;
    const std::scoped_lock lock(mutex);
    return all.try_emplace(ordinal, ordinal).first->second;
  }

  CUcontext context() const { return context_; }
  int multiprocessors() const { return multiprocessors_; }
  int capability() const { return capability_; }

  /// The context must be current.
  CUfunction function(const std::string& image, const std::string& kernel) {
    const std::scoped_lock lock(mutex_);
    Image& loaded = images_[image];
    CUfunction& function = loaded.functions[kernel];
    if (function == nullptr) {
      const RelaxedCapture relaxed;
      if (loaded.module == nullptr) loaded.module = load_module(image);
      function = load_function(loaded.module, kernel);
    }
    return function;
  }

 private:
  struct Image {
    CUmodule module = nullptr;
    std::map<std::string, CUfunction> functions;
  };

  static CUmodule load_module(const std::string& image) {
    const std::string_view code = machine_code(image);
    if (code.empty()) throw std::logic_error("the build has no kernel image named " + image);
    CUmodule module = nullptr;
    WARPVET_CUDA(cuModuleLoadData, &module, code.data());
    return module;
  }

  /// The limit on dynamic shared memory only permits: a launch takes what it asks for.
  CUfunction load_function(CUmodule module, const std::string& kernel) const {
    CUfunction function = nullptr;
    WARPVET_CUDA(cuModuleGetFunction, &function, module, kernel.c_str());
    int fixed = 0;
    WARPVET_CUDA(cuFuncGetAttribute, &fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
    const int most = attribute(device_, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    WARPVET_CUDA(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most - fixed);
    return function;
  }

  CUdevice device_;
  int multiprocessors_;
  int capability_;
  CUcontext context_ = nullptr;
  std::mutex mutex_;
  std::map<std::string, Image> images_;
};

CUtensorMapDataType element_of(core::DType dtype) {
  if (dtype == core::DType::bf16) return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  if (dtype == core::DType::f16) return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  if (dtype == core::DType::f32) return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  throw std::logic_error("a tensor map holds bfloat16, float16 or float32");
}

class DriverQueue final : public Queue {
 public:
  /// One of autograd's threads may have no context yet, or another GPU's.
  DriverQueue(Gpu& gpu, CUstream stream) : gpu_(gpu), stream_(stream) { WARPVET_CUDA(cuCtxPushCurrent, gpu.context()); }
  DriverQueue(const DriverQueue&) = delete;
  DriverQueue& operator=(const DriverQueue&) = delete;
  ~DriverQueue() override {
    CUcontext popped = nullptr;
    pop_(&popped);
  }

  int multiprocessors() const override { return gpu_.multiprocessors(); }

  TensorMap map(const TensorMapping& mapping) override {
    constexpr std::array<cuuint32_t, 4> kEveryElement = {1, 1, 1, 1};
    CUtensorMap encoded{};
    WARPVET_CUDA(cuTensorMapEncodeTiled, &encoded, element_of(mapping.dtype), mapping.sizes.size(),
                 const_cast<void*>(mapping.data), mapping.sizes.data(), mapping.byte_strides.data(), mapping.box.data(),
                 kEveryElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    auto map = std::bit_cast<TensorMap>(encoded);
    mend(map, mapping, gpu_.capability());
    return map;
  }

 private:
  void submit(const KernelCall& call, const void* argument, std::size_t /*bytes*/) override {
    std::array<void*, 1> arguments = {const_cast<void*>(argument)};
    WARPVET_CUDA(cuLaunchKernel, gpu_.function(call.image, call.kernel), call.grid.x, call.grid.y, call.grid.z,
                 call.threads, 1, 1, call.shared_bytes, stream_, arguments.data(), nullptr);
  }

  decltype(&cuCtxPopCurrent) pop_ = WARPVET_DRIVER(cuCtxPopCurrent);
  Gpu& gpu_;
  CUstream stream_;
};

}  // namespace

Card describe(int ordinal) {
  const CUdevice device = open_device(ordinal);
  std::array<char, 256> name{};
  WARPVET_CUDA(cuDeviceGetName, name.data(), name.size(), device);
  int version = 0;
  WARPVET_CUDA(cuDriverGetVersion, &version);
  // The driver's API gives only its version of CUDA, which many releases share.
  std::string release;
  std::getline(std::ifstream("/proc/driver/nvidia/version"), release);
  return {capability_of(device), core::cat(name.data(), "; CUDA ", version, "; ", release)};
}

std::unique_ptr<Queue> open_queue(int ordinal, core::Stream stream) {
  return std::make_unique<DriverQueue>(Gpu::of(ordinal), std::bit_cast<CUstream>(stream));
}

}  // namespace warpvet::recurrence::cuda
