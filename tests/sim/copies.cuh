// cp.async and TMA. A finding names the innermost line of the kernel's own file, so these stay out of it.
#pragma once

#include "ptx.cuh"

INLINE void copy_async(int* to, const int* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from) : "memory");
}

INLINE void copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kKept>
INLINE void copy_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kKept) : "memory");
}

INLINE void box_load(void* to, const TensorMap& map, int row, u64* barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, %2}], [%3];" ::"r"(
          shared_address(to)),
      "l"(&map), "r"(row), "r"(shared_address(barrier))
      : "memory");
}

INLINE void bulk_store(void* to, const void* from, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;" ::"l"(to),
               "r"(shared_address(from)), "r"(bytes)
               : "memory");
}

INLINE void bulk_wait() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }
INLINE void bulk_wait_read() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }
