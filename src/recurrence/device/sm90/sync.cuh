// Mbarriers, fences and the exchange of registers, for sm_90 and up.
#pragma once

#include "recurrence/device/shared_memory.cuh"

namespace warpvet::recurrence {

/// True in one lane. The compiler then knows that the branch has no others to wait for.
WARPVET_DEVICE bool is_elected() {
  int elected;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xFFFFFFFF; selp.b32 %0, 1, 0, one; }" : "=r"(elected));
  return elected != 0;
}

/// Puts this thread's accesses to shared memory before those of TMA and the tensor cores that follow a barrier.
WARPVET_DEVICE void fence_for_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

struct Mbarrier {
  u32 address;

  /// From its word in shared memory.
  WARPVET_DEVICE explicit Mbarrier(const u64& word) : address(shared_address(&word)) {}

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

/// The first warps `work`, and a last warpgroup `help`s. Any mbarriers have been initialised, by any thread.
template <int kMostWorkingGroups, int kHelpersRegisters = 56, class Work, class Help>
WARPVET_DEVICE void take_roles(int working_warps, Work work, Help help) {
  // A block of three warpgroups starts with 168 registers a thread. Two blocks of two each start with 128.
  constexpr int kWorkersRegisters =
      kMostWorkingGroups == 1 ? 2 * 128 - kHelpersRegisters : (3 * 168 - kHelpersRegisters) / 2;
  const int warp = warp_index();
  __syncthreads();
  if (warp < working_warps) {
    claim_registers<kWorkersRegisters>();
    // Found afresh. Held across the exchange of registers, it would be spilled.
    work(warp_index());
  } else {
    give_up_registers<kHelpersRegisters>();
    help(Team::of_warpgroup());
  }
}

}  // namespace warpvet::recurrence
