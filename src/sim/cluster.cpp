#include "sim/cluster.hpp"

#include <utility>

#include "sim/block.hpp"

namespace warpvet::sim {
namespace {

std::array<u32, 3> sides(core::Dim3 size) { return {size.x, size.y, size.z}; }

}  // namespace

Cluster::Cluster(const Program& program, const Launch& launch, GlobalMemory& memory, Reporter& reporter, NanWatch& nans,
                 u32& now) {
  for (u32 rank = 0; rank < volume(launch.cluster); ++rank)
    blocks_.push_back(std::make_unique<Block>(program, launch, memory, reporter, nans, now, *this, rank));
  arrivals_.resize(blocks_.size() * at(0).warps.size());
}

Cluster::~Cluster() = default;

void Cluster::start(u32 linear) {
  const Launch& launch = at(0).launch;
  std::ranges::fill(arrivals_, Arrivals{});
  has_arrivals_ = false;
  gathering_.peers.clear();
  Position position{.block_size = sides(launch.block),
                    .grid_size = sides(launch.grid),
                    .cluster_size = sides(launch.cluster),
                    .cluster = coordinates(linear, launch.clusters()),
                    .cluster_count = sides(launch.clusters())};
  for (const auto& block : blocks_) {
    position.rank = block->rank;
    position.block_in_cluster = coordinates(block->rank, launch.cluster);
    for (u32 axis = 0; axis < 3; ++axis)
      position.block[axis] = position.cluster[axis] * position.cluster_size[axis] + position.block_in_cluster[axis];
    position.linear_block = (position.block[2] * launch.grid.y + position.block[1]) * launch.grid.x + position.block[0];
    block->start(position);
  }
}

bool Cluster::is_idle() const {
  return std::ranges::all_of(blocks_, [](const auto& block) { return block->has_exited(); });
}

Block& Cluster::member(u32 number) const {
  return **std::ranges::find(blocks_, number, [](const auto& block) { return block->number(); });
}

Cluster::Arrivals& Cluster::arrivals_of(const Warp& warp) {
  return arrivals_[warp.block.rank * warp.block.warps.size() + warp.index];
}

void Cluster::gather(const Warp& warp) {
  Clock released;
  warp.block.order.release(warp.index, released);
  gathering_.join(released, warp.block.number(), Clock::kNoBlock);
}

void Cluster::arrive(Warp& warp, Mask lanes) {
  Arrivals& own = arrivals_of(warp);
  if (const Mask again = own.waiting & lanes; again != 0)
    warp.stop(Problem::illegal, again, "arrives at the cluster's barrier twice before it opens");
  own.waiting |= lanes;
  own.admitted &= ~lanes;
  has_arrivals_ = true;
  gather(warp);
  ++warp.block.changes;
  reconsider();
}

void Cluster::wait(Warp& warp, Mask lanes) {
  if ((lanes & ~arrivals_of(warp).admitted) != 0) warp.wait(Strand::State::barrier, kBarrierKey);
}

void Cluster::pass(Warp& warp, Mask lanes) {
  arrivals_of(warp).admitted &= ~lanes;
  warp.block.order.acquire(warp.index, completed_, Clock::kNoBlock, warp.block.number());
}

void Cluster::reconsider() {
  if (!has_arrivals_) return;
  for (const auto& block : blocks_) {
    if (std::ranges::any_of(block->warps,
                            [&](const Warp& warp) { return (warp.live & ~arrivals_of(warp).waiting) != 0; }))
      return;
  }
  for (const auto& block : blocks_) {
    for (Warp& warp : block->warps) {
      // A warp that has exited counts as arrived, so what it did is ordered before the barrier.
      if (warp.live == 0) gather(warp);
      Arrivals& own = arrivals_of(warp);
      own.admitted = std::exchange(own.waiting, 0);
      warp.open_barrier(kBarrierKey);
    }
  }
  has_arrivals_ = false;
  completed_ = gathering_;
}

}  // namespace warpvet::sim
