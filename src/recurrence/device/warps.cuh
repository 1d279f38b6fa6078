// Lanes, warps and named barriers, on any GPU.
#pragma once

#include <cstdint>

#define WARPVET_DEVICE __device__ __forceinline__
#define WARPVET_UNROLLED _Pragma("unroll") for

namespace warpvet::recurrence {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

inline constexpr u32 kAllLanes = 0xFFFFFFFF;
inline constexpr int kWarpgroup = 128;

WARPVET_DEVICE int lane() { return threadIdx.x % 32; }
WARPVET_DEVICE int thread_in_warpgroup() { return threadIdx.x % kWarpgroup; }
/// The shuffle tells the compiler that all lanes agree.
WARPVET_DEVICE int warp_index() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

/// Whole warps that share a task.
struct Team {
  int thread, threads;
  int warp;  ///< `thread / 32`, of which the compiler knows that all lanes agree.

  /// So many warps from the block's `first`.
  WARPVET_DEVICE static Team of_warps(int first, int warps) {
    return {static_cast<int>(threadIdx.x) - 32 * first, 32 * warps, warp_index() - first};
  }

  WARPVET_DEVICE static Team of_warpgroup() { return {thread_in_warpgroup(), kWarpgroup, warp_index() % 4}; }
  WARPVET_DEVICE Team reversed() const { return {threads - 1 - thread, threads, threads / 32 - 1 - warp}; }
  WARPVET_DEVICE Team without_first_warp() const { return {thread - 32, threads - 32, warp - 1}; }
};

/// Number 0 is __syncthreads.
enum class Barrier : std::uint8_t {
  workers = 1,    ///< The warps that have a band of a product each.
  helpers,        ///< Those that load, prepare or store for them.
  key_bands,      ///< Those of the workers that have a band of keys.
  other_helpers,  ///< The second, where two warpgroups help.
  first_warpgroup,
};

WARPVET_DEVICE void sync(Barrier barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(static_cast<int>(barrier)), "r"(threads) : "memory");
}

WARPVET_DEVICE void sync_warpgroup(int group) {
  sync(static_cast<Barrier>(static_cast<int>(Barrier::first_warpgroup) + group), kWarpgroup);
}

}  // namespace warpvet::recurrence
