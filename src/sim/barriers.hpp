// A block's sixteen named barriers, and its mbarriers.
#pragma once

#include <map>

#include "sim/checks/order.hpp"

namespace warpvet::sim {

class Block;
class Warp;

class Barriers {
 public:
  static constexpr u32 kCount = 16;

  struct Tally {
    u32 threads = 0;
    u32 ayes = 0;
  };

  explicit Barriers(Block& block) : block_(block) {}
  void reset();

  /// The running op's lanes wait. With no count of threads, it is for all that have not exited.
  void wait(Warp& warp, u32 id, u32 threads, Tally votes);
  void arrive(Warp& warp, u32 id, u32 threads);
  /// Some of the warp's lanes have begun to wait, or have exited.
  void reconsider(Warp& warp);
  /// The votes at the last barrier that the warp passed.
  Tally tally(u32 warp) const { return tallies_[warp]; }

 private:
  struct Barrier {
    u32 expected = 0;
    u32 arrived = 0;
    Mask waiting = 0;  ///< Warps.
    Tally votes;
    Clock clock;
  };

  Barrier& find(Warp& warp, u32 id, u32 threads);
  void open_if_full(u32 id);

  Block& block_;
  std::array<Barrier, kCount> barriers_;
  std::array<Tally, 32> tallies_;
  Clock exited_;
};

/// Its state is kept beside shared memory, since the ISA leaves the bytes opaque.
class Mbarrier {
 public:
  Mbarrier(u32 count, Stamp made) : expected_(count), pending_(count), made_(made) {}

  /// These are false if a count leaves its range.
  bool arrive(u32 count, bool drops);
  bool expect_bytes(s64 bytes);
  void expect_arrival() { ++pending_; }

  u64 phase() const { return phase_; }
  s64 pending() const { return pending_; }
  Stamp made() const { return made_; }

  Clock gathering;  ///< What this phase's arrivals have released.
  Clock completed;

 private:
  void advance();

  s64 expected_;
  s64 pending_;
  s64 bytes_ = 0;
  u64 phase_ = 0;
  Stamp made_;
};

class Mbarriers {
 public:
  static constexpr u32 kMostCount = (1 << 20) - 1;

  explicit Mbarriers(Block& block) : block_(block) {}
  void reset() { barriers_.clear(); }

  void initialise(u64 address, u32 count, Witness who);
  void invalidate(u64 address) { barriers_.erase(address); }
  bool has(u64 address) const { return barriers_.contains(address); }
  /// Stops the launch if there is none, and checks that its making is ordered before the thread.
  Mbarrier& find(u64 address, Witness who);
  void arrive(u64 address, u32 count, Witness who, bool drops = false);
  void expect_bytes(u64 address, s64 bytes, Witness who);

 private:
  void note_change(Witness who);

  Block& block_;
  std::map<u64, Mbarrier> barriers_;
};

}  // namespace warpvet::sim
