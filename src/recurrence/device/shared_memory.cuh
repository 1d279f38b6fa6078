// A block's dynamic shared memory, by offset, and the copies that reach it with no registers.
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

/// As one load, which the compiler would split if some of it goes unused.
WARPVET_DEVICE float4 load_whole(const float* from) {
  float4 four;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(four.x), "=f"(four.y), "=f"(four.z), "=f"(four.w)
               : "r"(static_cast<u32>(__cvta_generic_to_shared(from)))
               : "memory");
  return four;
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

/// Sixteen bytes, or as many zeros.
WARPVET_DEVICE void copy_piece(u32 to, const void* from, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(exists ? 16 : 0)
               : "memory");
}

WARPVET_DEVICE void wait_for_pieces() { asm volatile("cp.async.wait_all;" ::: "memory"); }

WARPVET_DEVICE void store_box(u32 from, const TensorMap& map, int4 corner) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5}], [%0];" ::"r"(shared_address(from)),
      "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w)
      : "memory");
}

/// Until this thread's stores have read their shared memory.
WARPVET_DEVICE void wait_for_boxes() {
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
}

WARPVET_DEVICE void prefetch_bytes(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

WARPVET_DEVICE void prefetch_box(const TensorMap& map, int4 corner) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map), "r"(corner.x),
               "r"(corner.y), "r"(corner.z), "r"(corner.w)
               : "memory");
}

}  // namespace warpvet::recurrence
