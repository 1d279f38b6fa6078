// Blackwell's tensor memory: 512 columns of 128 lanes, with its life cycle and its history.
#pragma once

#include <bitset>
#include <map>

#include "sim/checks/races.hpp"

namespace warpvet::sim {

class TensorMemory {
 public:
  static constexpr u32 kColumns = 512;
  static constexpr u32 kRows = 128;
  /// Every access covers whole bands of this many lanes.
  static constexpr u32 kBand = 16;

  struct Area {
    u32 lane, lanes, column, columns;
  };

  TensorMemory(Reporter& reporter, u32 warps, Handovers& handovers)
      : reporter_(reporter), races_(reporter, warps, handovers, false) {
    // An allocation clears its history, so there are no leftovers.
    races_.start_cluster(1);
  }
  void reset(u8 poison);

  /// Empty while there is no room.
  std::optional<u32> allocate(u32 columns, Witness who);
  void free(u32 address, u32 columns, const Accessor& who);
  void relinquish() { is_relinquished_ = true; }
  void check_exit();
  /// If the op is an allocation that found no room, stops the launch.
  void blame_shortage(Witness who) const;

  /// Stops the launch unless all of it is allocated.
  void check_bounds(Area area, Witness who) const;
  void note_read(Area area, const Accessor& who);
  void note_write(Area area, const Accessor& who);
  u32& at(u32 lane, u32 column) { return cells_[lane * kPitch + column]; }

  /// At tcgen05.fence::after_thread_sync.
  void fence(u32 warp, const Clock& seen) { fenced_[warp] = seen; }
  /// At the issue of an access: what the warp has heard of others must have passed through such a fence.
  void check_fence(Area area, const Accessor& who, u32 own_stores);

  /// How often the block has come to an allocation or a release that it makes together with its peer.
  u32 pair_steps = 0;

 private:
  /// Lanes a power of two apart would evict one another from the host's cache.
  static constexpr u32 kPitch = kColumns + 16;

  struct Allocation {
    u32 columns;
    Witness who;
  };

  /// Neighbouring columns mostly share a history, and then only the first is visited and the others follow it.
  template <class Visit>
  void visit(Area area, Visit visit);
  [[noreturn]] void refuse(Witness who, const std::string& deed) const;

  Reporter& reporter_;
  Races races_;
  u8 poison_ = 0;
  std::vector<u32> cells_;
  std::vector<History> histories_;
  std::map<u32, Clock> fenced_;
  std::map<u32, Allocation> allocations_;
  std::bitset<kColumns> taken_;
  std::optional<Allocation> starved_;
  u32 last_size_ = kColumns;
  bool is_relinquished_ = false;
};

}  // namespace warpvet::sim
