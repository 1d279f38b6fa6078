// Deadlock, through spin loops too: while no memory changes, a block that comes back to the very same registers
// will do so for ever.
#pragma once

#include <unordered_set>

#include "sim/lanes.hpp"

namespace warpvet::sim {

class Block;

class Stalls {
 public:
  void reset();
  /// After a round in which no memory changed.
  void note_quiet_round(const Block& block);
  bool is_stuck() const { return is_stuck_; }
  u64 quiet_rounds() const { return rounds_; }

 private:
  std::unordered_set<u64> states_;
  u64 rounds_ = 0;
  bool is_stuck_ = false;
};

/// Says what the block's warps are waiting for, and stops the launch.
[[noreturn]] void report_deadlock(const Block& block);

}  // namespace warpvet::sim
