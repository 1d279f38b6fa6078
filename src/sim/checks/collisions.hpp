// Lanes of one store that put different values at one address.
//
// One of them wins, and the others never reach memory. So a second warp that runs the same store, with the same values
// in the same lanes, changes nothing. Triton's reductions do that: a fused multiply-add leaves the lanes' totals a
// rounding apart, and spare warps repeat the work of others.
#pragma once

#include "sim/addresses.hpp"
#include "sim/checks/order.hpp"

namespace warpvet::sim {

class Collisions {
 public:
  void reset() {
    if (!last_.empty()) last_.clear();
  }

  /// The lanes that lose a collision which another warp has just had. Each lane's bytes are at `bytes * lane`.
  Mask repeated(const Accessor& who, Space space, Mask lanes, const Lanes<u64>& addresses, u32 bytes,
                const std::byte* data) {
    return may_collide(lanes, addresses) ? examine(who, space, lanes, addresses, bytes, data) : 0;
  }

 private:
  struct Collision {
    Stamp stamp;
    Mask lanes = 0;
    std::vector<std::byte> values;
  };

  static bool may_collide(Mask lanes, const Lanes<u64>& addresses) {
    if (std::has_single_bit(lanes)) return false;
    std::array<u32, kLanes + kLanes / 2> low;
    for (u32 lane = 0; lane < kLanes; ++lane)
      low[lane] = (lanes & kLaneBit[lane]) != 0 ? static_cast<u32>(addresses[lane]) : ~lane;
    std::copy_n(low.begin(), kLanes / 2, low.begin() + kLanes);
    Lanes<u32> alike{};
    for (u32 step = 1; step <= kLanes / 2; ++step) {
      for (u32 lane = 0; lane < kLanes; ++lane) alike[lane] |= 0 - static_cast<u32>(low[lane] == low[lane + step]);
    }
    return lanes_where([&](u32 lane) { return alike[lane] != 0; }) != 0;
  }

  Mask examine(const Accessor& who, Space space, Mask lanes, const Lanes<u64>& addresses, u32 bytes,
               const std::byte* data);

  std::unordered_map<u64, Collision> last_;
};

}  // namespace warpvet::sim
