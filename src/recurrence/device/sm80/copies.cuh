// Copies from global to shared memory that take no registers, for sm_80 and up.
#pragma once

#include "recurrence/device/shared_memory.cuh"

namespace warpvet::recurrence {

/// Sixteen bytes, or as many zeros.
WARPVET_DEVICE void copy_piece(u32 to, const void* from, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(exists ? 16 : 0) : "memory");
}

WARPVET_DEVICE void wait_for_pieces() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// The pieces that this thread has started since the last call become a group.
WARPVET_DEVICE void commit_pieces() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Until all but this thread's last `kPending` groups have come.
template <int kPending>
WARPVET_DEVICE void wait_for_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace warpvet::recurrence
