#include "sim/checks/collisions.hpp"

namespace warpvet::sim {

Mask Collisions::examine(const Accessor& who, Space space, Mask lanes, const Lanes<u64>& addresses, u32 bytes,
                         const std::byte* data) {
  const auto value = [&](u32 lane) { return data + std::size_t{lane} * bytes; };
  Mask losers = 0;
  while (lanes != 0) {
    const auto winner = static_cast<u32>(std::bit_width(lanes)) - 1;
    const u64 address = addresses[winner];
    Collision now{who.stamp};
    bool differs = false;
    for_lanes(lanes, [&](u32 lane) {
      if (addresses[lane] != address) return;
      now.lanes |= kLaneBit[lane];
      differs = differs || std::memcmp(value(lane), value(winner), bytes) != 0;
    });
    lanes &= ~now.lanes;
    if (!differs) continue;
    for_lanes(now.lanes, [&](u32 lane) { now.values.insert(now.values.end(), value(lane), value(lane) + bytes); });
    Collision& last = last_[space == Space::shared ? kSharedWindow + static_cast<u32>(address) : address];
    if (last.lanes == now.lanes && last.stamp.op == now.stamp.op && last.values == now.values &&
        !who.follows(last.stamp)) {
      losers |= now.lanes ^ kLaneBit[winner];
    } else {
      last = std::move(now);
    }
  }
  return losers;
}

}  // namespace warpvet::sim
