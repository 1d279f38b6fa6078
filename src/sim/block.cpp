#include "sim/block.hpp"

#include <utility>

#include "core/random.hpp"
#include "core/text.hpp"

namespace warpvet::sim {
namespace {

constexpr u32 kFuel = 4096;

u32 threads_of(const Launch& launch) { return launch.block.x * launch.block.y * launch.block.z; }
u32 warps_of(const Launch& launch) { return (threads_of(launch) + kLanes - 1) / kLanes; }

/// Neighbouring lanes that name one flag count once. A flag stands for its eight bytes, however much of it is read.
template <class Visit>
void for_flags(const Warp& warp, Space space, Mask lanes, const Lanes<u64>& addresses, Visit visit) {
  std::optional<u64> last;
  for_lanes(lanes, [&](u32 lane) {
    const u64 address = addresses[lane] / 8 * 8;
    if (std::exchange(last, address) == address) return;
    const Space actual = space == Space::generic ? space_of(address) : space;
    if (actual == Space::global) return visit(warp.block, address, true);
    const SharedPlace place =
        warp.block.locate(address, actual == Space::local ? Space::shared : space, warp.witness(lane));
    visit(*place.block, place.address, false);
  });
}

}  // namespace

Block::Block(const Program& kernel, const Launch& request, GlobalMemory& memory, Reporter& findings, NanWatch& watch,
             u32& now, Cluster& owner, u32 own_rank)
    : cluster(owner),
      rank(own_rank),
      program(kernel),
      launch(request),
      parameters(memory.parameters()),
      reporter(findings),
      nans(watch),
      order(warps_of(request), now),
      shared(findings, kernel.static_shared_bytes + static_cast<u32>(request.shared_bytes), kernel.shared_grain,
             warps_of(request), memory.handovers),
      tensor(findings, warps_of(request), memory.handovers),
      barriers(*this),
      mbarriers(*this),
      warpgroups((warps_of(request) + Warpgroup::kWarps - 1) / Warpgroup::kWarps),
      tensor_stores(warps_of(request)),
      visitors(*this),
      memory_(memory),
      own_bits_(volume(request.cluster) == 1 ? UINT32_MAX : kWithinBlock) {
  warps.reserve(order.warps());
  for (u32 index = 0; index < order.warps(); ++index) warps.emplace_back(*this, index);
}

void Block::start(Position position) {
  number_ = position.linear_block + 1;
  started_ = {.time = order.tick(), .block = number_};
  has_exited_ = false;
  draws_ = fenced_ = 0;
  order.reset();
  shared.reset(launch.poison);
  shared.clear_reserved(program.reserved_shared_bytes, number_);
  if (cluster.size() > 1) shared.start_cluster(started_.time + 1, number_);
  tensor.reset(launch.poison);
  visitors.reset();
  barriers.reset();
  mbarriers.reset();
  collisions.reset();
  stalls.reset();
  for (Warpgroup& group : warpgroups) group.arrived = group.finished = 0;
  position.dynamic_shared = static_cast<u32>(launch.shared_bytes);
  position.total_shared = position.dynamic_shared + program.static_shared_bytes;
  position.grid_workspace = memory_.grid_workspace();
  for (Warp& warp : warps) {
    warp.reset(position, lanes_where([&](u32 lane) { return warp.index * kLanes + lane < threads_of(launch); }));
  }
}

u64 Block::draw() { return launch.seed == 0 ? 0 : core::random_bits(core::scramble(launch.seed) + number_, draws_++); }

Block::Progress Block::run_round() {
  const u64 changes_before = changes;
  const u64 executed_before = executed;
  has_polled = false;
  bool is_busy = false;
  const u64 choice = draw();
  const u64 count = warps.size();
  for (u64 turn = 0; turn < count; ++turn) {
    Warp& warp = warps[(choice / 8 + (choice % 2 == 0 ? turn : count - turn)) % count];
    if (warp.live == 0) continue;
    const u64 before = warp.executed;
    const auto fuel = static_cast<u32>(std::min<u64>(kFuel >> (draw() % 4 * 2), launch.warp_budget - before + 1));
    is_busy = warp.take_turn(fuel) || is_busy;
    executed += warp.executed - before;
    if (warp.executed > launch.warp_budget && warp.live != 0) {
      warp.stop(Problem::endless, warp.running_lanes(),
                core::cat("is still running after ", launch.warp_budget, " instructions"));
    }
  }
  if (live_warps() == 0) {
    finish();
    return Progress::finished;
  }
  const bool is_stalled = changes == changes_before && !is_busy && (has_polled || executed == executed_before);
  // Odd seeds also end work early, which is when a phase can be overrun.
  const bool is_early = launch.seed % 2 == 1 && choice / 2 % 4 == 0;
  // A warp may spin on ordinary loads, so work is not held back for ever.
  const bool is_overdue = stalls.quiet_rounds() >= 32;
  if ((is_stalled || is_early || is_overdue) && background.finish_one(draw())) ++changes;
  if (changes != changes_before) {
    stalls.reset();
    return Progress::running;
  }
  stalls.note_quiet_round(*this);
  return is_stalled ? Progress::stalled : Progress::running;
}

/// What nobody waited for still happens.
void Block::finish() {
  while (background.finish_one(0)) {
  }
  for (Warp& warp : warps) {
    if (warp.bulk_copies.size() != 0) {
      reporter.add_once(Problem::missing_wait, Severity::departure, warp.witness(0),
                        "exits while a bulk copy may still be reading shared memory");
    }
    for (Groups* groups : {&warp.copies, &warp.bulk_copies, &tensor_stores[warp.index]})
      groups->finish(kAllLanes, UINT64_MAX, warp.index);
    warp.in_flight.finish_loads();
  }
  for (Warpgroup& group : warpgroups) group.finish(UINT64_MAX);
  tensor.check_exit();
  visitors.check_exit();
  has_exited_ = true;
}

Block& Block::peer(u32 wanted, Witness who) const {
  if (wanted >= cluster.size()) {
    reporter.stop(Problem::stray_access, who,
                  core::cat("uses the shared memory of rank ", wanted, ", and the last rank of its cluster is ",
                            cluster.size() - 1));
  }
  return cluster.at(wanted);
}

std::vector<Block*> Block::peers(u32 ranks, Witness who) const {
  std::vector<Block*> found;
  for_lanes(ranks, [&](u32 one) { found.push_back(&peer(one, who)); });
  return found;
}

Block& Block::partner(Witness who) const {
  if (cluster.size() % 2 != 0)
    reporter.stop(Problem::illegal, who, core::cat("works in a pair of blocks, and its cluster has ", cluster.size()));
  return cluster.at(rank ^ 1);
}

SharedPlace Block::locate(u64 address, Space space, Witness who) {
  const u32 wanted = static_cast<u32>(address) >> kRankShift;
  // One that is far out is told as a stray access to the block's own.
  if (wanted >= kMostRanks || (space == Space::shared && cluster.size() == 1)) return {this, static_cast<u32>(address)};
  if (space == Space::shared && wanted != rank) {
    reporter.stop(Problem::illegal, who,
                  core::cat("has rank ", rank, ", and gives an address of rank ", wanted,
                            " to an instruction for its own shared memory"));
  }
  return {&peer(wanted, who), static_cast<u32>(address) & kWithinBlock};
}

void Block::complete_bytes(SharedPlace barrier, const Accessor& who, Witness issuer, s64 bytes) {
  Mbarriers& owner = barrier.block->mbarriers;
  visit(*barrier.block, who);
  release_to(*barrier.block, owner.find(barrier.address, issuer).gathering,
             [&](Clock& into) { order.publish(who.stamp.agent, into); });
  owner.expect_bytes(barrier.address, -bytes, issuer);
}

u32 Block::live_warps() const {
  return static_cast<u32>(std::ranges::count_if(warps, [](const Warp& warp) { return warp.live != 0; }));
}

void Block::release_flags(const Warp& warp, Space space, Mask lanes, const Lanes<u64>& addresses, bool is_fenced) {
  if (!program.reads_flags) return;
  for_flags(warp, space, lanes, addresses, [&](Block& owner, u64 address, bool is_global) {
    release_to(owner, owner.order.flag(address), [&](Clock& into) { order.release(warp.index, into); });
    if (!is_global) return;
    if (is_fenced) fence();
    memory_.handovers.release(number_, address, order.tick(), fenced_);
    // It hands over what it has heard from its peers too.
    for (const Clock::Peer& other : order.clock(warp.index).peers) {
      const u32 heard = std::ranges::max(other.heard);
      memory_.handovers.release(other.block, address, heard, std::min(heard, fenced_));
    }
  });
}

void Block::acquire_flags(const Warp& warp, Space space, Mask lanes, const Lanes<u64>& addresses) {
  for_flags(warp, space, lanes, addresses, [&](Block& owner, u64 address, bool is_global) {
    order.acquire(warp.index, owner.order.flag(address), owner.number_, number_);
    if (is_global && program.blocks_interact) memory_.handovers.acquire(number_, address, order.tick());
  });
}

}  // namespace warpvet::sim
