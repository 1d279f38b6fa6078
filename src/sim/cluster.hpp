// Blocks that run together and can reach one another's shared memory, and their barrier. A launch with no clusters has
// one block in each. It is used again for cluster after cluster.
#pragma once

#include <memory>

#include "sim/barriers.hpp"

namespace warpvet::sim {

class GlobalMemory;
class NanWatch;

class Cluster {
 public:
  /// What a strand that waits at the cluster's barrier has for its key.
  static constexpr u32 kBarrierKey = Barriers::kCount + 1;

  Cluster(const Program& program, const Launch& launch, GlobalMemory& memory, Reporter& reporter, NanWatch& nans,
          u32& now);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  void start(u32 linear);
  bool is_idle() const;
  u32 size() const { return static_cast<u32>(blocks_.size()); }
  Block& at(u32 rank) const { return *blocks_[rank]; }
  /// By the number that a witness has.
  Block& member(u32 number) const;

  void arrive(Warp& warp, Mask lanes);
  /// The running op's lanes wait, unless the barrier that they arrived at has opened.
  void wait(Warp& warp, Mask lanes);
  /// Once they have waited.
  void pass(Warp& warp, Mask lanes);
  /// Some lanes have exited, and so no longer count.
  void reconsider();

 private:
  struct Arrivals {
    Mask waiting = 0;  ///< For the barrier to open.
    Mask admitted = 0;
  };

  Arrivals& arrivals_of(const Warp& warp);
  void gather(const Warp& warp);

  std::vector<std::unique_ptr<Block>> blocks_;
  std::vector<Arrivals> arrivals_;
  bool has_arrivals_ = false;
  Clock gathering_;
  Clock completed_;
};

}  // namespace warpvet::sim
