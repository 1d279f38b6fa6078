// Linked into an extension in place of the CUDA runtime, and of PyTorch's layer over it. It unpacks the toolkit's own
// structures, and passes each call to a method of the same name in calls.py.
#include <c10/cuda/CUDAStream.h>
#include <c10/cuda/impl/CUDAGuardImpl.h>
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <stdexcept>
#include <vector>

namespace {

using Word = std::uint64_t;

/// It returns a cudaError_t, or kAbandoned.
using Answerer = int (*)(const char* name, int count, const Word* arguments, Word* result);
constexpr int kAbandoned = -1;
Answerer answer = nullptr;

template <class Result, class... Arguments>
cudaError_t ask_for(Result* result, const char* name, Arguments... arguments) {
  // A global constructor may call before Python could hand the library anything.
  if (answer == nullptr)
    answer = reinterpret_cast<Answerer>(std::strtoull(std::getenv("WARPVET_RUNTIME"), nullptr, 10));
  const Word words[] = {(Word)arguments..., 0};
  Word value = 0;
  const int error = answer(name, sizeof...(arguments), words, &value);
  if (error == kAbandoned) throw std::runtime_error("the simulator has stopped");
  if (error == 0) *result = (Result)value;
  return static_cast<cudaError_t>(error);
}

template <class... Arguments>
cudaError_t ask(const char* name, Arguments... arguments) {
  Word unused = 0;
  return ask_for(&unused, name, arguments...);
}

template <class... Arguments>
Word value_of(const char* name, Arguments... arguments) {
  Word value = 0;
  ask_for(&value, name, arguments...);
  return value;
}

/// A kernel or a variable, by the address that stands for it on the host.
struct Symbol {
  void* image = nullptr;
  const char* name = nullptr;
};

Symbol& symbol(const void* address) {
  static std::map<const void*, Symbol> symbols;
  return symbols[address];
}

struct Shape {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
};

thread_local std::vector<Shape> shapes;

cudaError_t launch(const void* kernel, Shape shape, void** arguments, bool is_cooperative = false, dim3 cluster = {}) {
  const auto [image, name] = symbol(kernel);
  const auto [grid, block, shared, stream] = shape;
  return ask("launch", image, name, arguments, shared, stream, is_cooperative, grid.x, grid.y, grid.z, block.x, block.y,
             block.z, cluster.x, cluster.y, cluster.z);
}

int attribute(cudaDeviceAttr which) {
  switch (which) {
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxBlockDimX:
    case cudaDevAttrMaxBlockDimY:
      return 1024;
    case cudaDevAttrMaxBlockDimZ:
      return 64;
    case cudaDevAttrMaxGridDimX:
      return INT32_MAX;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ:
      return 65535;
    case cudaDevAttrTotalConstantMemory:
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor:
      return 65536;
    case cudaDevAttrMaxBlocksPerMultiprocessor:
      return 32;
    case cudaDevAttrReservedSharedMemoryPerBlock:
      return 1024;
    case cudaDevAttrCooperativeLaunch:
    case cudaDevAttrClusterLaunch:
    case cudaDevAttrConcurrentKernels:
    case cudaDevAttrUnifiedAddressing:
      return 1;
    case cudaDevAttrWarpSize:
      return value_of("property", "warp_size");
    case cudaDevAttrComputeCapabilityMajor:
      return value_of("property", "major");
    case cudaDevAttrComputeCapabilityMinor:
      return value_of("property", "minor");
    case cudaDevAttrL2CacheSize:
      return value_of("property", "L2_cache_size");
    case cudaDevAttrMultiProcessorCount:
      return value_of("property", "multi_processor_count");
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return value_of("property", "max_threads_per_multi_processor");
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return value_of("property", "shared_memory_per_block");
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return value_of("property", "shared_memory_per_block_optin");
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      return value_of("property", "shared_memory_per_multiprocessor");
    default:
      return value_of("refuse", ("cudaDeviceGetAttribute of attribute " + std::to_string(which)).c_str());
  }
}

c10::cuda::CUDAStream torch_stream(Word handle) {
  const c10::Stream stream(c10::Stream::UNSAFE, c10::Device(c10::kCUDA, 0), static_cast<c10::StreamId>(handle));
  return c10::cuda::CUDAStream(c10::cuda::CUDAStream::UNCHECKED, stream);
}

/// PyTorch may keep its own guard's table of methods in its library, where they would call the real runtime.
class DeviceGuard final : public c10::impl::DeviceGuardImplInterface {
 public:
  using Device = c10::Device;
  using Stream = c10::Stream;
  using Index = c10::DeviceIndex;

  c10::DeviceType type() const override { return c10::kCUDA; }
  Index deviceCount() const noexcept override { return 1; }
  Device getDevice() const override { return own_.getDevice(); }
  Device exchangeDevice(Device device) const override { return own_.exchangeDevice(device); }
  void setDevice(Device device) const override { own_.setDevice(device); }
  void uncheckedSetDevice(Device device) const noexcept override { own_.uncheckedSetDevice(device); }
  void synchronizeDevice(Index) const override { cudaDeviceSynchronize(); }

  Stream getStream(Device device) const override { return own_.getStream(device); }
  Stream getDefaultStream(Device device) const override { return own_.getDefaultStream(device); }
  Stream getNewStream(Device device, int priority) const override { return own_.getNewStream(device, priority); }
  Stream getStreamFromGlobalPool(Device device, bool) const override { return getNewStream(device, 0); }
  Stream exchangeStream(Stream stream) const override { return own_.exchangeStream(stream); }
  bool queryStream(const Stream& stream) const override { return own_.queryStream(stream); }
  void synchronizeStream(const Stream& stream) const override { own_.synchronizeStream(stream); }

  void record(void** event, const Stream& stream, Index index, c10::EventFlag flag) const override {
    own_.record(event, stream, index, flag);
  }
  void block(void* event, const Stream& stream) const override { own_.block(event, stream); }
  bool queryEvent(void* event) const override { return own_.queryEvent(event); }
  void synchronizeEvent(void* event) const override { own_.synchronizeEvent(event); }
  double elapsedTime(void* start, void* end, Index index) const override { return own_.elapsedTime(start, end, index); }
  void destroyEvent(void* event, Index index) const noexcept override { own_.destroyEvent(event, index); }

 private:
  c10::cuda::impl::CUDAGuardImpl own_;
};

}  // namespace

void warpvet_refuse(const char* name) { ask("refuse", name); }

extern "C" {

/// While an extension runs, PyTorch's own device guards must not reach for the driver either. A second call undoes it.
void warpvet_swap_device_guard(Answerer caller) {
  answer = caller;
  static const c10::impl::DeviceGuardImplInterface* other = new DeviceGuard;
  other = c10::impl::device_guard_impl_registry[static_cast<size_t>(c10::kCUDA)].exchange(other);
}

// What nvcc's generated code calls.

void** __cudaRegisterFatBinary(void* wrapper) { return static_cast<void***>(wrapper)[1]; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }
void __cudaRegisterFunction(void** image, const char* stub, char*, const char* name) { symbol(stub) = {image, name}; }
void __cudaRegisterVar(void** image, char* shadow, char*, const char* name) { symbol(shadow) = {image, name}; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  shapes.push_back({grid, block, shared, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
  if (shapes.empty()) return ask("fail", cudaErrorMissingConfiguration, "a kernel is called with no <<<...>>>");
  const Shape shape = shapes.back();
  shapes.pop_back();
  *grid = shape.grid, *block = shape.block, *shared = shape.shared, *stream = shape.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* stub) { return *kernel = stub, cudaSuccess; }

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                               cudaStream_t stream) {
  return launch(kernel, {grid, block, shared, stream}, arguments);
}

// Kernels.

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                             cudaStream_t stream) {
  return launch(kernel, {grid, block, shared, stream}, arguments);
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                                        cudaStream_t stream) {
  return launch(kernel, {grid, block, shared, stream}, arguments, true);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  dim3 cluster;
  bool is_cooperative = false;
  for (const cudaLaunchAttribute* one = config->attrs; one != config->attrs + config->numAttrs; ++one) {
    if (one->id == cudaLaunchAttributeCooperative) is_cooperative = one->val.cooperative != 0;
    if (one->id == cudaLaunchAttributeClusterDimension)
      cluster = {one->val.clusterDim.x, one->val.clusterDim.y, one->val.clusterDim.z};
  }
  const Shape shape{config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream};
  return launch(kernel, shape, arguments, is_cooperative, cluster);
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute which, int value) {
  const auto [image, name] = symbol(kernel);
  return which == cudaFuncAttributeMaxDynamicSharedMemorySize ? ask("allow_shared", image, name, value) : cudaSuccess;
}

cudaError_t cudaFuncSetCacheConfig(const void*, cudaFuncCache) { return cudaSuccess; }

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* result, const void* kernel) {
  const auto [image, name] = symbol(kernel);
  *result = {};
  result->numRegs = value_of("resource", image, name, "registers");
  result->sharedSizeBytes = value_of("resource", image, name, "static_shared");
  result->maxDynamicSharedSizeBytes = value_of("resource", image, name, "most_dynamic_shared");
  result->ptxVersion = result->binaryVersion = 10 * attribute(cudaDevAttrComputeCapabilityMajor);
  return ask_for(&result->maxThreadsPerBlock, "resource", image, name, "most_threads");
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel, int threads,
                                                                   size_t shared, unsigned) {
  return ask_for(blocks, "occupancy", symbol(kernel).image, symbol(kernel).name, threads, shared);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared, 0);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  return static_cast<CUresult>(
      value_of("encode_tensor_map", map, type, rank, address, sizes, strides, box, steps, interleave, swizzle, fill));
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
  if (std::strcmp(name, "cuTensorMapEncodeTiled") != 0) return ask("refuse", name);
  *function = reinterpret_cast<void*>(cuTensorMapEncodeTiled);
  if (status != nullptr) *status = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(name, function, 0, flags, status);
}

// The device.

cudaError_t cudaGetLastError() { return static_cast<cudaError_t>(value_of("last_error", true)); }
cudaError_t cudaPeekAtLastError() { return static_cast<cudaError_t>(value_of("last_error", false)); }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return ask("synchronize"); }
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }

cudaError_t cudaSetDevice(int device) {
  return device == 0 ? cudaSuccess : ask("fail", cudaErrorInvalidDevice, "there is only one device");
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
  *value = attribute(which);
  return cudaSetDevice(device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* result, int device) {
  *result = {};
  std::strcpy(result->name, "simulated");
  result->totalGlobalMem = value_of("property", "total_memory");
  result->major = attribute(cudaDevAttrComputeCapabilityMajor);
  result->warpSize = attribute(cudaDevAttrWarpSize);
  result->multiProcessorCount = attribute(cudaDevAttrMultiProcessorCount);
  result->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
  result->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  result->maxBlocksPerMultiProcessor = attribute(cudaDevAttrMaxBlocksPerMultiprocessor);
  result->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
  result->sharedMemPerBlockOptin = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  result->sharedMemPerMultiprocessor = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  result->reservedSharedMemPerBlock = attribute(cudaDevAttrReservedSharedMemoryPerBlock);
  result->regsPerBlock = result->regsPerMultiprocessor = attribute(cudaDevAttrMaxRegistersPerBlock);
  result->totalConstMem = attribute(cudaDevAttrTotalConstantMemory);
  result->l2CacheSize = attribute(cudaDevAttrL2CacheSize);
  result->cooperativeLaunch = result->clusterLaunch = result->concurrentKernels = result->unifiedAddressing = 1;
  for (int axis = 0; axis < 3; ++axis) {
    result->maxThreadsDim[axis] = attribute(static_cast<cudaDeviceAttr>(cudaDevAttrMaxBlockDimX + axis));
    result->maxGridSize[axis] = attribute(static_cast<cudaDeviceAttr>(cudaDevAttrMaxGridDimX + axis));
  }
  return cudaSetDevice(device);
}

// Memory.

cudaError_t cudaMalloc(void** address, size_t size) { return ask_for(address, "allocate", size, true); }
cudaError_t cudaMallocAsync(void** address, size_t size, cudaStream_t) { return cudaMalloc(address, size); }
cudaError_t cudaMallocHost(void** address, size_t size) { return ask_for(address, "allocate", size, false); }
cudaError_t cudaHostAlloc(void** address, size_t size, unsigned) { return cudaMallocHost(address, size); }
cudaError_t cudaMallocManaged(void** address, size_t size, unsigned) { return cudaMallocHost(address, size); }
cudaError_t cudaFreeAsync(void* address, cudaStream_t) { return ask("free", address); }
cudaError_t cudaFree(void* address) { return cudaDeviceSynchronize(), ask("free", address); }
cudaError_t cudaFreeHost(void* address) { return cudaFree(address); }

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  return ask("fill", to, static_cast<unsigned char>(value), size, stream);
}

cudaError_t cudaMemset(void* to, int value, size_t size) { return cudaMemsetAsync(to, value, size, nullptr); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t stream) {
  return ask("copy", to, from, size, stream);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, size, kind, nullptr);
}

cudaError_t cudaGetSymbolAddress(void** address, const void* shadow) {
  return ask_for(address, "variable", symbol(shadow).image, symbol(shadow).name);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* shadow, const void* from, size_t size, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  void* start = nullptr;
  const cudaError_t error = cudaGetSymbolAddress(&start, shadow);
  return error != cudaSuccess ? error : cudaMemcpyAsync(static_cast<char*>(start) + offset, from, size, kind, stream);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* shadow, size_t size, size_t offset, cudaMemcpyKind kind,
                                      cudaStream_t stream) {
  void* start = nullptr;
  const cudaError_t error = cudaGetSymbolAddress(&start, shadow);
  return error != cudaSuccess ? error : cudaMemcpyAsync(to, static_cast<char*>(start) + offset, size, kind, stream);
}

cudaError_t cudaMemcpyToSymbol(const void* shadow, const void* from, size_t size, size_t offset, cudaMemcpyKind kind) {
  return cudaMemcpyToSymbolAsync(shadow, from, size, offset, kind, nullptr);
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* shadow, size_t size, size_t offset, cudaMemcpyKind kind) {
  return cudaMemcpyFromSymbolAsync(to, shadow, size, offset, kind, nullptr);
}

// Streams and events.

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return ask_for(stream, "create_stream", (flags & cudaStreamNonBlocking) == 0);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return ask("synchronize_stream", stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) { return ask("wait", stream, event); }

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return ask_for(event, "create_event"); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return ask("record", event, stream); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return ask("synchronize_event", event); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }
cudaError_t cudaEventElapsedTime(float* time, cudaEvent_t, cudaEvent_t) { return *time = 1, cudaSuccess; }

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}

}  // extern "C"

namespace c10::cuda {

DeviceIndex device_count() noexcept { return 1; }
DeviceIndex current_device() { return 0; }
void set_device(DeviceIndex device, bool) { C10_CUDA_CHECK(cudaSetDevice(device)); }
void device_synchronize() { cudaDeviceSynchronize(); }
cudaError_t GetDevice(DeviceIndex* device) { return *device = 0, cudaSuccess; }
cudaError_t SetDevice(DeviceIndex device, bool) { return cudaSetDevice(device); }
cudaError_t MaybeSetDevice(DeviceIndex device) { return cudaSetDevice(device); }
DeviceIndex ExchangeDevice(DeviceIndex device) { return set_device(device, false), 0; }
DeviceIndex MaybeExchangeDevice(DeviceIndex device) { return ExchangeDevice(device); }

static void raise_any(int32_t error) {
  if (error == 0) return;
  cudaGetLastError();
  TORCH_CHECK(false, "CUDA error: ", cudaGetErrorString(static_cast<cudaError_t>(error)));
}

// PyTorch 2.11 calls the first of these, and 2.16 the second.
class CUDAErrorLogCapture;
void c10_cuda_check_implementation(int32_t error, const char*, const char*, uint32_t, bool) { raise_any(error); }
void c10_cuda_check_implementation(int32_t error, const char*, const char*, uint32_t, bool, CUDAErrorLogCapture*) {
  raise_any(error);
}

CUDAStream getDefaultCUDAStream(DeviceIndex) { return torch_stream(0); }
CUDAStream getCurrentCUDAStream(DeviceIndex) { return torch_stream(value_of("current_stream")); }
CUDAStream getStreamFromPool(bool, DeviceIndex) { return torch_stream(value_of("create_stream", false)); }
CUDAStream getStreamFromPool(int, DeviceIndex device) { return getStreamFromPool(false, device); }
CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex) { return torch_stream((Word)stream); }
void setCurrentCUDAStream(CUDAStream stream) { ask("set_current_stream", stream.id()); }
cudaStream_t CUDAStream::stream() const { return (cudaStream_t)id(); }
void CUDAStream::synchronize() const { cudaStreamSynchronize(stream()); }
bool CUDAStream::query() const { return synchronize(), true; }

}  // namespace c10::cuda

namespace at::cuda {

cudaDeviceProp* getDeviceProperties(c10::DeviceIndex) {
  static cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  return &properties;
}

cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(0); }
int warp_size() { return attribute(cudaDevAttrWarpSize); }

}  // namespace at::cuda
