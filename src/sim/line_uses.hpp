// What each source line of a kernel has done, over all its launches.
#pragma once

#include "sim/launch.hpp"
#include "sim/program.hpp"

namespace warpvet::sim {

class LineUses {
 public:
  /// Takes in one launch's uses of each op. Empty if they hold nothing new.
  std::vector<LineUse> add(const Program& program, const std::vector<u8>& uses);

 private:
  std::vector<u8> uses_;
};

}  // namespace warpvet::sim
