// Happens-before within a block and its cluster, as vector clocks.
//
// An agent is a warp, or a stream of asynchronous work that ends in order. All share one count of time, which goes
// up at every release. An access is stamped with its agent and the time, and is ordered before whoever has heard
// from that agent at that time or later.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "sim/checks/clock.hpp"
#include "sim/reporter.hpp"

namespace warpvet::sim {

struct Stamp {
  u32 time = 0;
  u32 block : 24 = 0;  ///< Zero for no access.
  u32 agent : 8 = 0;
  u32 op : 20 = 0;
  u32 thread : 10 = 0;
  u32 is_strong : 1 = 0;  ///< Atomic or volatile.
  u32 is_silent : 1 = 0;  ///< A first write that left the bytes as they were, or a write kept among reads.

  Witness witness() const { return {block, thread, op}; }
};

static_assert(std::has_unique_object_representations_v<Stamp>, "histories are compared as bytes");

inline constexpr u32 kMostOps = 1 << 20;

/// An access that is being made, and what is ordered before it.
struct Accessor {
  Stamp stamp;
  const Clock* seen = nullptr;
  /// For the asynchronous proxy: the ordinary writes that a proxy fence has passed on to it.
  const Clock* fenced = nullptr;

  bool is_async = false;

  /// For an access by the same block.
  bool follows(Stamp earlier) const {
    return earlier.time <= seen->heard[earlier.agent] ||
           (earlier.thread == stamp.thread && earlier.agent == stamp.agent && !is_async);
  }

  /// For one by another block of the cluster.
  bool follows_peer(Stamp earlier) const {
    const Clock::Times* heard = seen->peer(earlier.block);
    return heard != nullptr && earlier.time <= (*heard)[earlier.agent];
  }
};

/// Asynchronous work may touch memory at any moment from its issue to its end. So it is checked against what was
/// ordered before the issue, and stamped with the end.
struct Issue {
  Witness who;
  Clock seen;
  Clock fenced;

  bool uses_proxy = false;
};

class Order {
 public:
  enum class Stream : u8 { mbarrier, copies, bulk_reads, bulk_writes, tensor_stores, warpgroup, tensor_core };

  /// Blocks that run on one host thread share `now`.
  Order(u32 warps, u32& now) : clocks_(warps), now_(now) {}

  void reset() {
    std::ranges::fill(clocks_, Clock{});
    streams_.clear();
    flags_.clear();
    fenced_ = {};
  }

  u32 warps() const { return static_cast<u32>(clocks_.size()); }
  const Clock& clock(u32 warp) const { return clocks_[warp]; }

  /// Past the limit, streams share an agent, which can hide a race but never invents one.
  u32 agent(Stream stream, u32 key) {
    const std::pair wanted(stream, key);
    auto found = std::ranges::find(streams_, wanted);
    if (found == streams_.end()) found = streams_.insert(found, wanted);
    return warps() + static_cast<u32>(found - streams_.begin()) % (kMostAgents - warps());
  }

  u32 tick() {
    if (now_ == UINT32_MAX) throw TooLong("the launch synchronises more often than the simulator can count");
    return now_++;
  }

  /// Whoever has `into` is now ordered after all that the agent has done.
  void publish(u32 agent, Clock& into) { into.heard[agent] = tick(); }
  void hear(u32 warp, u32 agent) { publish(agent, clocks_[warp]); }
  void acquire(u32 warp, const Clock& from) { clocks_[warp].join(from); }
  void acquire(u32 warp, const Clock& from, u32 owner, u32 own) { clocks_[warp].join(from, owner, own); }

  void release(u32 warp, Clock& into) {
    into.join(clocks_[warp]);
    publish(warp, into);
  }

  /// For an atomic or volatile access. Past the limit, addresses share a clock.
  Clock& flag(u64 address) { return flags_[address / 8 % kMostFlags]; }

  void fence_proxy(u32 warp) { release(warp, fenced_); }

  Accessor accessor(Witness who, bool is_strong = false) const {
    const u32 warp = who.thread / kLanes;
    return {.stamp = stamp(who, warp, is_strong), .seen = &clocks_[warp]};
  }

  Issue issue(Witness who, bool uses_proxy) {
    Issue issued{.who = who, .fenced = fenced_, .uses_proxy = uses_proxy};
    release(who.thread / kLanes, issued.seen);
    return issued;
  }

  Accessor ending(const Issue& issued, u32 agent, bool is_strong = false) const {
    return {stamp(issued.who, agent, is_strong), &issued.seen, issued.uses_proxy ? &issued.fenced : nullptr, true};
  }

  /// For work that does not use the asynchronous proxy.
  Accessor ending(Witness who, const Clock& seen, u32 agent) const {
    return {stamp(who, agent, false), &seen, nullptr, true};
  }

 private:
  static constexpr u64 kMostFlags = 1021;

  Stamp stamp(Witness who, u32 agent, bool is_strong) const {
    return {
        .time = now_, .block = who.block, .agent = agent, .op = who.op, .thread = who.thread, .is_strong = is_strong};
  }

  std::vector<Clock> clocks_;
  std::vector<std::pair<Stream, u32>> streams_;
  std::unordered_map<u64, Clock> flags_;
  Clock fenced_;

  u32& now_;
};

}  // namespace warpvet::sim
