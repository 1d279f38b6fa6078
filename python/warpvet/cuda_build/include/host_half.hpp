// What nvcc gives host code, and a C++ compiler does not. Only nvcc's own overloads are here, so that a call which it
// finds ambiguous stays so.
#include <cuda_runtime.h>
#include <math.h>
#include <stdlib.h>

#include <cfloat>

#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __cluster_dims__
#define __cluster_dims__(...)

// A toolkit's compiler and runtime have one version.
#define WARPVET_NVCC_MAJOR (CUDART_VERSION / 1000)
#define WARPVET_NVCC_MINOR (CUDART_VERSION / 10 % 100)

extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0,
                                                CUstream_st* stream = nullptr);

// By this count a call that launches is told from one that leaves its work to PyTorch.
[[gnu::visibility("hidden")]] inline long warpvet_launches = 0;
extern "C" [[gnu::weak, gnu::visibility("default")]] long warpvet_count_launches() { return warpvet_launches; }

// Only the thread that sets it calls it. Another would wait for Python's lock, which the extension may be holding.
[[gnu::visibility("hidden")]] inline thread_local void (*warpvet_before_default_launch)() = nullptr;
extern "C" [[gnu::weak, gnu::visibility("default")]] void warpvet_watch_default_stream(void (*before_launch)()) {
  warpvet_before_default_launch = before_launch;
}

static inline unsigned warpvet_begin_launch(dim3 grid, dim3 block, size_t shared = 0, CUstream_st* stream = nullptr) {
  ++warpvet_launches;
  if (warpvet_before_default_launch && (!stream || stream == cudaStreamLegacy)) warpvet_before_default_launch();
  return __cudaPushCallConfiguration(grid, block, shared, stream);
}
#define __cudaPushCallConfiguration(...) warpvet_begin_launch(__VA_ARGS__)

// CUDA gives these defaults only to the overload that takes the variable itself.
static inline cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t size,
                                                  size_t offset = 0) {
  return cudaMemcpyToSymbolAsync(symbol, from, size, offset, cudaMemcpyHostToDevice);
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute attribute, int value) {
  return ::cudaFuncSetAttribute((const void*)kernel, attribute, value);
}
template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel* kernel) {
  return ::cudaFuncGetAttributes(attributes, (const void*)kernel);
}
template <class Kernel>
cudaError_t cudaFuncSetCacheConfig(Kernel* kernel, cudaFuncCache choice) {
  return ::cudaFuncSetCacheConfig((const void*)kernel, choice);
}

namespace nvcuda::wmma {}
namespace cooperative_groups {}

#define WARPVET_EXTREMES(Result, Left, Right)                                                   \
  static inline Result min(Left a, Right b) { return (Result)a < (Result)b || b != b ? a : b; } \
  static inline Result max(Left a, Right b) { return (Result)a > (Result)b || b != b ? a : b; }
#define WARPVET_MIXED_EXTREMES(Narrow, Wide) \
  WARPVET_EXTREMES(Narrow, Narrow, Narrow)   \
  WARPVET_EXTREMES(Wide, Wide, Wide)         \
  WARPVET_EXTREMES(Wide, Narrow, Wide)       \
  WARPVET_EXTREMES(Wide, Wide, Narrow)

WARPVET_MIXED_EXTREMES(int, unsigned)
WARPVET_MIXED_EXTREMES(long, unsigned long)
WARPVET_MIXED_EXTREMES(long long, unsigned long long)
WARPVET_MIXED_EXTREMES(float, double)
