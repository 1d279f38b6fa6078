// A block's dynamic shared memory, by offset, and the copies that TMA makes into it.
#pragma once

#include "recurrence/device/sync.cuh"
#include "recurrence/queue.hpp"

namespace warpvet::recurrence {

// The swizzle repeats every 1024 bytes.
extern __shared__ __align__(1024) char shared_bytes[];

template <class T>
WARPVET_DEVICE T& shared(u32 offset) {
  return *reinterpret_cast<T*>(shared_bytes + offset);
}

WARPVET_DEVICE u32 shared_address(u32 offset) {
  return static_cast<u32>(__cvta_generic_to_shared(shared_bytes)) + offset;
}

WARPVET_DEVICE void copy_bytes(u32 to, const void* from, int bytes, Mbarrier done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(to)),
               "l"(from), "r"(bytes), "r"(done.address)
               : "memory");
}

/// The corner is given innermost first.
WARPVET_DEVICE void copy_box(u32 to, const TensorMap& map, int4 corner, Mbarrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], "
      "[%6];" ::"r"(shared_address(to)),
      "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(done.address)
      : "memory");
}

}  // namespace warpvet::recurrence
