// Barriers and fences, for sm_90 and up.
#pragma once

#include <cstdint>

#define WARPVET_DEVICE __device__ __forceinline__
#define WARPVET_UNROLLED _Pragma("unroll") for

namespace warpvet::recurrence {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

inline constexpr u32 kAllLanes = 0xFFFFFFFF;

WARPVET_DEVICE int lane() { return threadIdx.x % 32; }
/// The shuffle tells the compiler that all lanes agree.
WARPVET_DEVICE int warp_index() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

/// True in one lane. The compiler then knows that the branch has no others to wait for.
WARPVET_DEVICE bool is_elected() {
  int elected;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xFFFFFFFF; selp.b32 %0, 1, 0, one; }" : "=r"(elected));
  return elected != 0;
}

/// Among the first `threads` of the block.
WARPVET_DEVICE void sync_first(int threads) { asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory"); }
/// Among the `threads` that load and store for the others.
WARPVET_DEVICE void sync_helpers(int threads) { asm volatile("bar.sync 2, %0;" ::"r"(threads) : "memory"); }
WARPVET_DEVICE void sync_warpgroup(int group) { asm volatile("bar.sync %0, 128;" ::"r"(3 + group) : "memory"); }

/// Puts this thread's accesses to shared memory before those of TMA and the tensor cores that follow a barrier.
WARPVET_DEVICE void fence_for_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

struct Mbarrier {
  u32 address;

  WARPVET_DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
    fence_for_async();
  }

  WARPVET_DEVICE void init_for_warps(int warps) const { init(32 * warps); }

  /// Every lane arrives. One could for all, but compute-sanitizer would then see a race in the others' accesses.
  WARPVET_DEVICE void arrive_as_warp() const {
    __syncwarp();
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address) : "memory");
  }

  WARPVET_DEVICE void expect(int bytes) const {
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }

  /// Until it has completed for the time numbered `round`, from 0. Round -1 is complete from the start.
  WARPVET_DEVICE void wait(int round) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            address),
        "r"(round & 1)
        : "memory");
  }
};

template <int kRegisters>
WARPVET_DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
WARPVET_DEVICE void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace warpvet::recurrence
