// Happens-before between blocks. One block is ordered after another if it has read a flag that the other wrote later,
// directly or through further blocks. Only the last time of each is kept, which can hide a race but never invents one.
#pragma once

#include <unordered_map>
#include <vector>

#include "sim/checks/order.hpp"

namespace warpvet::sim {

class Handovers {
 public:
  enum class Link : u8 { none, unfenced, fenced };

  /// `fenced` is when the block last made its writes visible to the others.
  void release(u32 block, u64 flag, u32 now, u32 fenced);
  void acquire(u32 block, u64 flag, u32 now);
  Link between(Stamp earlier, u32 block);

 private:
  struct Release {
    u32 time;
    u32 fenced;
  };

  void explore(u32 block);

  std::unordered_map<u64, std::unordered_map<u32, Release>> releases_;
  std::unordered_map<u32, std::unordered_map<u64, u32>> acquires_;
  /// What one block has heard of each other, at any remove.
  std::unordered_map<u32, u32> heard_;
  u32 explored_ = 0;
  std::size_t entries_ = 0;
};

}  // namespace warpvet::sim
