// A block's shared memory is there only while the block runs. So a peer's access must be ordered after its start, and
// before its exit.
#pragma once

#include "sim/checks/order.hpp"

namespace warpvet::sim {

class Block;

class Visitors {
 public:
  explicit Visitors(Block& block) : block_(block) {}
  void reset() { latest_.clear(); }

  /// An access by another block, or by asynchronous work that only another block waits for.
  void note(const Accessor& who);
  /// When the last warp has exited.
  void check_exit();

 private:
  void report(Stamp visit);

  Block& block_;
  std::vector<Stamp> latest_;  ///< One for each agent.
};

}  // namespace warpvet::sim
