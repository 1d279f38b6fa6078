#include "gpu/driver.hpp"

#include <dlfcn.h>

#include "core/text.hpp"

namespace warpvet::gpu {

void* driver_symbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw core::CannotJudge("no NVIDIA driver is installed (libcuda.so.1 was not found)");
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) throw core::CannotJudge(core::cat("the NVIDIA driver is too old: it lacks ", name));
  return symbol;
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemory("the GPU is full: CUDA out of memory");
  const char* text = "unknown error";
  WARPVET_DRIVER(cuGetErrorString)(result, &text);
  throw core::CannotJudge(core::cat("CUDA error in ", call, ": ", text != nullptr ? text : "unknown error"));
}

}  // namespace warpvet::gpu
