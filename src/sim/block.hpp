// One block of threads, and the schedule of its warps. It is used again for block after block.
#pragma once

#include "sim/barriers.hpp"
#include "sim/checks/collisions.hpp"
#include "sim/checks/nan_trace.hpp"
#include "sim/checks/stalls.hpp"
#include "sim/global_memory.hpp"
#include "sim/shared_memory.hpp"
#include "sim/tensor_memory.hpp"
#include "sim/warp.hpp"

namespace warpvet::sim {

/// The four warps that issue a wgmma together.
struct Warpgroup {
  static constexpr u32 kWarps = 4;

  /// Ends the first `count` that were ever issued.
  void finish(u64 count) {
    for (; finished < count && !pending.empty(); ++finished, pending.pop_front()) pending.front()();
  }

  u32 arrived = 0;
  u32 op = 0;
  u64 finished = 0;
  std::deque<std::function<void()>> pending;
};

class Block {
 public:
  enum class Progress : u8 { running, stalled, finished };

  Block(const Program& kernel, const Launch& request, GlobalMemory& memory, Reporter& findings, NanWatch& watch,
        u32& now);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  void start(u32 linear);
  /// Gives every warp a turn. Stalled means that all of them wait, and nothing in the block is left to end the wait.
  Progress run_round();

  u32 live_warps() const;
  GlobalPort global() { return {memory_, reporter, order.warps()}; }
  /// For the atomic or volatile access of the running op. `is_fenced` if its own memory order is a release.
  void release_flags(const Warp& warp, Space space, Mask lanes, const Lanes<u64>& addresses, bool is_fenced);
  void acquire_flags(const Warp& warp, Space space, Mask lanes, const Lanes<u64>& addresses);
  /// A fence that other blocks can see.
  void fence() { fenced_ = order.tick(); }

  const Program& program;
  const Launch& launch;
  const std::byte* parameters;
  Reporter& reporter;
  NanWatch& nans;
  Order order;
  SharedMemory shared;
  TensorMemory tensor;
  Barriers barriers;
  Mbarriers mbarriers;
  Background background;
  std::vector<Warp> warps;
  std::vector<Warpgroup> warpgroups;
  /// Each warp's tcgen05.st that have not been waited for.
  std::vector<Groups> tensor_stores;
  Stalls stalls;
  Collisions collisions;
  u64 changes = 0;   ///< Goes up with every change that another warp could see.
  u64 executed = 0;  ///< By all blocks that have run here.
  u64 toil = 0;      ///< What their slow instructions cost beyond that.
  bool has_polled = false;

 private:
  u64 draw();
  void finish();

  GlobalMemory& memory_;
  u32 number_ = 0;
  u32 fenced_ = 0;
  u64 draws_ = 0;
};

}  // namespace warpvet::sim
