#include "sim/checks/handovers.hpp"

namespace warpvet::sim {
namespace {

/// Past this, memory would grow with running time, so all blocks are taken as ordered.
constexpr std::size_t kMostEntries = 1 << 20;

}  // namespace

void Handovers::release(u32 block, u64 flag, u32 now, u32 fenced) {
  if (entries_ >= kMostEntries) return;
  const auto [known, is_new] = releases_[flag].try_emplace(block);
  known->second = {std::max(known->second.time, now), std::max(known->second.fenced, fenced)};
  entries_ += is_new ? 1 : 0;
}

void Handovers::acquire(u32 block, u64 flag, u32 now) {
  if (entries_ < kMostEntries) entries_ += acquires_[block].insert_or_assign(flag, now).second ? 1 : 0;
  explored_ = 0;
}

Handovers::Link Handovers::between(Stamp earlier, u32 block) {
  if (entries_ >= kMostEntries) return Link::fenced;
  const auto own = acquires_.find(block);
  if (own == acquires_.end()) return Link::none;
  constexpr std::size_t kFewFlags = 64;
  Link link = Link::none;
  for (auto flag = own->second.begin(); own->second.size() <= kFewFlags && flag != own->second.end(); ++flag) {
    const auto& releases = releases_[flag->first];
    const auto release = releases.find(earlier.block);
    if (release == releases.end() || earlier.time > std::min(flag->second, release->second.time)) continue;
    if (earlier.time <= release->second.fenced) return Link::fenced;
    link = Link::unfenced;
  }
  if (link != Link::none) return link;
  if (explored_ != block) explore(block);
  const auto heard = heard_.find(earlier.block);
  return heard != heard_.end() && earlier.time <= heard->second ? Link::fenced : Link::none;
}

void Handovers::explore(u32 block) {
  heard_.clear();
  explored_ = block;
  std::unordered_map<u64, u32> flags_seen;
  for (std::vector<u32> pending{block}; !pending.empty();) {
    const auto acquired = acquires_.find(pending.back());
    pending.pop_back();
    if (acquired == acquires_.end()) continue;
    for (const auto& [flag, time] : acquired->second) {
      if (time <= flags_seen[flag]) continue;
      flags_seen[flag] = time;
      for (const auto& [other, release] : releases_[flag]) {
        const auto [known, is_new] = heard_.try_emplace(other, 0);
        known->second = std::max(known->second, std::min(time, release.time));
        if (is_new) pending.push_back(other);
      }
    }
  }
}

}  // namespace warpvet::sim
