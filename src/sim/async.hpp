// Work that has been issued and has not ended.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "sim/lanes.hpp"

namespace warpvet::sim {

/// Past this much unfinished work the oldest ends by itself, as it would on hardware, so memory stays bounded.
inline constexpr std::size_t kMostPending = 4096;

/// Copies that their own threads commit in groups and wait for. They end only when waited for.
class Groups {
 public:
  /// Ends the work of some of its lanes, in the name of an agent.
  using Finish = std::function<void(Mask lanes, u32 agent)>;

  void add(Mask lanes, Finish finish) { pending_.push_back({lanes, committed_, issued_++, std::move(finish)}); }
  void commit(Mask lanes) {
    for (u32 lane = 0; lane < kLanes; ++lane) committed_[lane] += (lanes & kLaneBit[lane]) != 0 ? 1 : 0;
  }
  /// Ends all but the newest `kept` groups.
  void wait(Mask lanes, u32 kept, u32 agent);
  /// Ends the first `count` copies that were ever issued, committed or not.
  void finish(Mask lanes, u64 count, u32 agent);

  u64 issued() const { return issued_; }
  std::size_t size() const { return pending_.size(); }

 private:
  struct Copy {
    Mask lanes;
    Lanes<u32> group;
    u64 number;
    Finish finish;
  };

  template <class Due>
  void finish_if(u32 agent, Due due);

  std::vector<Copy> pending_;
  Lanes<u32> committed_{};
  u64 issued_ = 0;
};

/// Work whose end an mbarrier shows. It ends when the schedule says, and in order within a stream.
class Background {
 public:
  void add(std::optional<u32> stream, std::function<void()> finish);
  /// Any number chooses. False if there was none.
  bool finish_one(u64 choice);
  void clear() { pending_.clear(); }

 private:
  struct Work {
    std::optional<u32> stream;
    std::function<void()> finish;
  };

  std::deque<Work> pending_;
};

}  // namespace warpvet::sim
