// A block's dynamic shared memory, as one struct and by 32-bit address.
#pragma once

#include "recurrence/device/warps.cuh"

namespace warpvet::recurrence {

// TMA's swizzle repeats every 1024 bytes.
extern __shared__ __align__(1024) char shared_bytes[];

template <class Storage>
WARPVET_DEVICE Storage& shared_storage() {
  return *reinterpret_cast<Storage*>(shared_bytes);
}

WARPVET_DEVICE u32 shared_address(const void* place) { return static_cast<u32>(__cvta_generic_to_shared(place)); }

/// Keeps the compiler from taking a word apart. It would add each constant to a part, and hold each sum in a register.
WARPVET_DEVICE u32 opaque(u32 word) {
  asm("" : "+r"(word));
  return word;
}

template <class T>
WARPVET_DEVICE T& shared(u32 address) {
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

/// As one load, which the compiler would split if some of it goes unused.
WARPVET_DEVICE float4 load_whole(const float* from) {
  float4 four;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(four.x), "=f"(four.y), "=f"(four.z), "=f"(four.w)
               : "r"(shared_address(from))
               : "memory");
  return four;
}

}  // namespace warpvet::recurrence
