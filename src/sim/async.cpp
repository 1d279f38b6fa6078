#include "sim/async.hpp"

#include <algorithm>

#include "sim/simd.hpp"

namespace warpvet::sim {

template <class Due>
void Groups::finish_if(u32 agent, Due due) {
  for (Copy& copy : pending_) {
    if (const Mask lanes = copy.lanes & due(copy); lanes != 0) {
      copy.lanes &= ~lanes;
      copy.finish(lanes, agent);
    }
  }
  std::erase_if(pending_, [](const Copy& copy) { return copy.lanes == 0; });
}

void Groups::wait(Mask lanes, u32 kept, u32 agent) {
  vectorised([&] {
    finish_if(agent, [&](const Copy& copy) {
      return lanes & lanes_where([&](u32 lane) { return committed_[lane] - copy.group[lane] > kept; });
    });
  });
}

void Groups::finish(Mask lanes, u64 count, u32 agent) {
  finish_if(agent, [&](const Copy& copy) { return copy.number < count ? lanes : 0; });
}

void Background::add(std::optional<u32> stream, std::function<void()> finish) {
  if (pending_.size() == kMostPending) finish_one(0);
  pending_.push_back({stream, std::move(finish)});
}

bool Background::finish_one(u64 choice) {
  if (pending_.empty()) return false;
  auto chosen = pending_.begin() + static_cast<std::ptrdiff_t>(choice % pending_.size());
  if (chosen->stream) chosen = std::ranges::find(pending_, chosen->stream, &Work::stream);
  const std::function<void()> finish = std::move(chosen->finish);
  pending_.erase(chosen);
  finish();
  return true;
}

}  // namespace warpvet::sim
