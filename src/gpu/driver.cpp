#include "gpu/driver.hpp"

#include <dlfcn.h>

#include "core/text.hpp"

namespace warpvet::gpu {

namespace {

/// The kernels are built with CUDA 13, and an older driver would only call their images invalid.
constexpr int kLeastVersion = 13000;

void* open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw core::CannotJudge("no NVIDIA driver is installed (libcuda.so.1 was not found)");
  int version = 0;
  if (void* symbol = dlsym(library, "cuDriverGetVersion"))
    reinterpret_cast<decltype(&cuDriverGetVersion)>(symbol)(&version);
  if (version < kLeastVersion) {
    throw core::CannotJudge(
        core::cat("warpvet needs an NVIDIA driver for CUDA 13 (release 580 or newer), and this one is for CUDA ",
                  version / 1000, ".", version % 1000 / 10));
  }
  return library;
}

}  // namespace

void* driver_symbol(const char* name) {
  static void* const library = open_driver();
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
