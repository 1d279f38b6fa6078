#include "sim/barriers.hpp"

#include "core/text.hpp"
#include "sim/block.hpp"

namespace warpvet::sim {

using core::cat;

void Barriers::reset() {
  for (Barrier& barrier : barriers_) {
    if (barrier.arrived != 0 || barrier.votes.threads != 0) barrier = {};
  }
  exited_ = {};
}

Barriers::Barrier& Barriers::find(Warp& warp, u32 id, u32 threads) {
  if (id >= kCount || threads % kLanes != 0) {
    warp.stop(Problem::illegal, warp.live,
              cat("names barrier ", id, " for ", threads, " threads; there are 16, and they count whole warps"));
  }
  barriers_[id].expected = threads / kLanes;
  return barriers_[id];
}

void Barriers::wait(Warp& warp, u32 id, u32 threads, Tally votes) {
  Barrier& barrier = find(warp, id, threads);
  barrier.votes.threads += votes.threads;
  barrier.votes.ayes += votes.ayes;
  warp.wait(Strand::State::barrier, id);
}

void Barriers::arrive(Warp& warp, u32 id, u32 threads) {
  Barrier& barrier = find(warp, id, threads);
  ++barrier.arrived;
  block_.order.release(warp.index, barrier.clock);
  open_if_full(id);
}

void Barriers::reconsider(Warp& warp) {
  if (warp.live == 0) {
    block_.order.release(warp.index, exited_);
    for (u32 id = 0; id < kCount; ++id) open_if_full(id);
    return;
  }
  const u32 id = warp.strands().front().key;
  if (id >= kCount || warp.lanes_at(Strand::State::barrier, id) != warp.live) return;
  barriers_[id].waiting |= kLaneBit[warp.index];
  arrive(warp, id, barriers_[id].expected * kLanes);
}

void Barriers::open_if_full(u32 id) {
  Barrier& barrier = barriers_[id];
  if (barrier.arrived == 0 || barrier.arrived < (barrier.expected != 0 ? barrier.expected : block_.live_warps()))
    return;
  // A warp that has exited counts as arrived, so what it did is ordered before the barrier.
  if (barrier.expected == 0) barrier.clock.join(exited_);
  for_lanes(barrier.waiting, [&](u32 warp) {
    block_.order.acquire(warp, barrier.clock);
    block_.warps[warp].open_barrier(id);
    tallies_[warp] = barrier.votes;
  });
  barrier = {};
}

bool Mbarrier::arrive(u32 count, bool drops) {
  if (drops) expected_ -= count;
  pending_ -= count;
  if (pending_ < 0) return false;
  advance();
  return true;
}

bool Mbarrier::expect_bytes(s64 bytes) {
  bytes_ += bytes;
  advance();
  return std::abs(bytes_) <= Mbarriers::kMostCount;
}

void Mbarrier::advance() {
  if (pending_ != 0 || bytes_ != 0) return;
  ++phase_;
  pending_ = expected_;
  completed = gathering;
}

void Mbarriers::initialise(u64 address, u32 count, Witness who) {
  block_.shared.at(address, 8, who);
  if (count == 0 || count > kMostCount)
    block_.reporter.stop(Problem::illegal, who, cat("makes an mbarrier for ", count, " arrivals"));
  barriers_.insert_or_assign(address, Mbarrier(count, block_.order.accessor(who).stamp));
  ++block_.changes;
}

Mbarrier& Mbarriers::find(u64 address, Witness who) {
  Reporter& reporter = block_.reporter;
  const auto deed = [&] {
    return cat("uses the mbarrier at byte ", address - kSharedBase, " of ", block_.shared.name());
  };
  const auto found = barriers_.find(address);
  if (found == barriers_.end()) {
    block_.shared.at(address, 8, who);
    reporter.stop(Problem::unwritten, who, deed() + ", which is not initialised");
  }
  const Stamp made = found->second.made();
  const bool is_known = who.block == block_.number()
                            ? made.agent == who.thread / kLanes || block_.order.accessor(who).follows(made)
                            : block_.shared.races().link(made, block_.cluster.member(who.block).order.accessor(who)) !=
                                  Handovers::Link::none;
  if (!is_known && reporter.is_new(Problem::race, Severity::fault, who.op, made.op)) {
    reporter.add(Problem::race, Severity::fault, who, cat(deed(), ", with no barrier after ", reporter.place(made.op)));
  }
  return found->second;
}

void Mbarriers::arrive(u64 address, u32 count, Witness who, bool drops) {
  if (!find(address, who).arrive(count, drops)) {
    block_.reporter.stop(Problem::illegal, who,
                         cat("arrives at the mbarrier at byte ", address - kSharedBase,
                             " of shared memory more often than its phase expects"));
  }
  note_change(who);
}

void Mbarriers::expect_bytes(u64 address, s64 bytes, Witness who) {
  if (!find(address, who).expect_bytes(bytes))
    block_.reporter.stop(Problem::illegal, who, "takes an mbarrier's count of bytes past 2^20");
  note_change(who);
}

/// It counts as progress of the block that is running.
void Mbarriers::note_change(Witness who) {
  ++(who.block == block_.number() ? block_ : block_.cluster.member(who.block)).changes;
}

}  // namespace warpvet::sim
