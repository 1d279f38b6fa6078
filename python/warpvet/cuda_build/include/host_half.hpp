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

extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0,
                                                CUstream_st* stream = nullptr);

// CUDA gives these defaults only to the overload that takes the variable itself.
static inline cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t size,
                                                  size_t offset = 0) {
  return cudaMemcpyToSymbolAsync(symbol, from, size, offset, cudaMemcpyHostToDevice);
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
