#include "sim/checks/clock.hpp"

namespace warpvet::sim {

Clock::Times& Clock::times_of(u32 block, u32 own) {
  block &= kMostBlocks;
  if (block == (own & kMostBlocks)) return heard;
  const auto found = std::ranges::find(peers, block, &Peer::block);
  return (found != peers.end() ? *found : peers.emplace_back(Peer{block, {}})).heard;
}

void Clock::join_peers(const Clock& other, u32 own) {
  for (const Peer& one : other.peers) raise(times_of(one.block, own), one.heard);
}

void Clock::join(const Clock& other, u32 from, u32 own) {
  if (from != kNoBlock) raise(times_of(from, own), other.heard);
  join_peers(other, own);
}

void Clock::meet(const Clock& other) {
  const auto lower = [](Times& times, const Times& to) {
    for (u32 agent = 0; agent < kMostAgents; ++agent) times[agent] = std::min(times[agent], to[agent]);
  };
  lower(heard, other.heard);
  for (Peer& one : peers) {
    const Times* known = other.peer(one.block);
    lower(one.heard, known != nullptr ? *known : Times{});
  }
}

}  // namespace warpvet::sim
