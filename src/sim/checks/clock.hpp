// What is known of each agent's past: the last time at which it was heard from.
#pragma once

#include <algorithm>
#include <vector>

#include "sim/lanes.hpp"

namespace warpvet::sim {

inline constexpr u32 kMostAgents = 64;
inline constexpr u32 kMostBlocks = (1 << 24) - 1;

/// It belongs to one block, whose agents are in `heard`. Only in a cluster does it have peers.
struct Clock {
  using Times = std::array<u32, kMostAgents>;
  /// The owner of a clock that belongs to a whole cluster.
  static constexpr u32 kNoBlock = 0;

  struct Peer {
    u32 block;
    Times heard;
  };

  void join(const Clock& other) {
    raise(heard, other.heard);
    if (!other.peers.empty()) join_peers(other, kNoBlock);
  }

  /// `other` belongs to the block `from`, and this one to `own`.
  void join(const Clock& other, u32 from, u32 own);
  void meet(const Clock& other);

  /// Null if nothing has been heard from that block.
  const Times* peer(u32 block) const {
    const auto found = std::ranges::find(peers, block & kMostBlocks, &Peer::block);
    return found == peers.end() ? nullptr : &found->heard;
  }

  Times heard{};
  std::vector<Peer> peers;

 private:
  static void raise(Times& times, const Times& other) {
    for (u32 agent = 0; agent < kMostAgents; ++agent) times[agent] = std::max(times[agent], other[agent]);
  }

  void join_peers(const Clock& other, u32 own);
  Times& times_of(u32 block, u32 own);
};

}  // namespace warpvet::sim
