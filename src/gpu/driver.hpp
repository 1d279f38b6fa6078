// The CUDA driver, opened on first use so that the library loads on a machine that has none.
#pragma once

#include <cuda.h>

#include "core/shortage.hpp"

namespace warpvet::gpu {

struct OutOfMemory : core::Shortage {
  using Shortage::Shortage;
};

void* driver_symbol(const char* name);
void check(CUresult result, const char* call);

}  // namespace warpvet::gpu

// cuda.h renames many functions to a versioned symbol by macro, so the name is expanded before it is quoted.
#define WARPVET_QUOTE(symbol) #symbol
#define WARPVET_DRIVER(function)                                                                         \
  ([] {                                                                                                  \
    static const auto entry =                                                                            \
        reinterpret_cast<decltype(&(function))>(::warpvet::gpu::driver_symbol(WARPVET_QUOTE(function))); \
    return entry;                                                                                        \
  }())
#define WARPVET_CUDA(function, ...) ::warpvet::gpu::check(WARPVET_DRIVER(function)(__VA_ARGS__), #function)
