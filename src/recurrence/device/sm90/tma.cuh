// The copies between global and shared memory that take no registers, for sm_90 and up.
#pragma once

#include "recurrence/device/sm90/sync.cuh"
#include "recurrence/tensor_map.hpp"

namespace warpvet::recurrence {

WARPVET_DEVICE void copy_bytes(u32 to, const void* from, int bytes, Mbarrier done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(done.address)
               : "memory");
}

/// The corner is given innermost first.
WARPVET_DEVICE void copy_box(u32 to, const TensorMap& map, int4 corner, Mbarrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], "
      "[%6];" ::"r"(to),
      "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(done.address)
      : "memory");
}

WARPVET_DEVICE void store_box(u32 from, const TensorMap& map, int4 corner) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5}], [%0];" ::"r"(from),
               "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w)
               : "memory");
}

WARPVET_DEVICE void store_bytes(void* to, u32 from, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(from), "r"(bytes)
               : "memory");
}

/// Until this thread's stores have read their shared memory.
WARPVET_DEVICE void wait_for_bulk_stores() {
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
