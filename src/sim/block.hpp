// One block of threads, and the schedule of its warps. It is used again for block after block.
#pragma once

#include "sim/barriers.hpp"
#include "sim/checks/collisions.hpp"
#include "sim/checks/nan_trace.hpp"
#include "sim/checks/stalls.hpp"
#include "sim/checks/visitors.hpp"
#include "sim/cluster.hpp"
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

/// An address in the shared memory of one block of a cluster, less its rank.
struct SharedPlace {
  Block* block;
  u32 address;
};

class Block {
 public:
  enum class Progress : u8 { running, stalled, finished };

  Block(const Program& kernel, const Launch& request, GlobalMemory& memory, Reporter& findings, NanWatch& watch,
        u32& now, Cluster& owner, u32 own_rank);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  void start(Position position);
  /// Gives every warp a turn. Stalled means that all of them wait, and nothing in the block is left to end the wait.
  Progress run_round();

  u32 live_warps() const;
  u32 number() const { return number_; }
  Stamp started() const { return started_; }
  bool has_exited() const { return has_exited_; }

  /// For an operand that can only be in this block's shared memory, whose rank is not checked.
  u32 own(u64 address) const { return static_cast<u32>(address) & own_bits_; }
  /// For one in any space. Stops the launch if the cluster has no such block.
  SharedPlace locate(u64 address, Space space, Witness who);
  Block& peer(u32 wanted, Witness who) const;
  /// The blocks whose ranks are in a multicast's mask.
  std::vector<Block*> peers(u32 ranks, Witness who) const;
  /// The other block of its pair, for cta_group::2.
  Block& partner(Witness who) const;
  /// Tells a block of the cluster that this one uses its shared memory.
  void visit(Block& other, const Accessor& who) const {
    if (&other != this) other.visitors.note(who);
  }

  /// `release` passes what this block has done on to a clock, which here is one of another block's.
  template <class Release>
  void release_to(const Block& other, Clock& into, Release release) const {
    if (&other == this) return release(into);
    Clock released;
    release(released);
    into.join(released, number_, other.number_);
  }

  /// Asynchronous work has ended, and takes its bytes off an mbarrier's count.
  void complete_bytes(SharedPlace barrier, const Accessor& who, Witness issuer, s64 bytes);

  GlobalPort global() { return {memory_, reporter, order.warps()}; }
  /// For the atomic or volatile access of the running op. `is_fenced` if its own memory order is a release.
  void release_flags(const Warp& warp, Space space, Mask lanes, const Lanes<u64>& addresses, bool is_fenced);
  void acquire_flags(const Warp& warp, Space space, Mask lanes, const Lanes<u64>& addresses);
  /// A fence that other blocks can see.
  void fence() { fenced_ = order.tick(); }

  Cluster& cluster;
  const u32 rank;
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
  Visitors visitors;
  u64 changes = 0;   ///< Goes up with every change that another warp could see.
  u64 executed = 0;  ///< By all blocks that have run here.
  u64 toil = 0;      ///< What their slow instructions cost beyond that.
  bool has_polled = false;

 private:
  u64 draw();
  void finish();

  GlobalMemory& memory_;
  u32 own_bits_;
  u32 number_ = 0;
  Stamp started_;
  bool has_exited_ = true;
  u32 fenced_ = 0;
  u64 draws_ = 0;
};

}  // namespace warpvet::sim
