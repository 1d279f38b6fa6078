#include "sim/checks/stalls.hpp"

#include "core/random.hpp"
#include "core/text.hpp"
#include "sim/block.hpp"

namespace warpvet::sim {
namespace {

using core::cat;
using enum Strand::State;

/// Hashing the registers costs about as much as a round, so long loops are sampled.
constexpr u64 kStride = 64;
constexpr std::size_t kMostStates = 1024;
constexpr std::size_t kMostNamed = 3;

std::string plight(const Strand& strand, const Warp& warp) {
  if (strand.state == converging || strand.state == warp_barrier)
    return cat("waits for lanes ", hex(strand.key & warp.live & ~strand.lanes), " of its warp");
  if (strand.state == barrier && strand.key == Cluster::kBarrierKey) return "waits at the cluster's barrier";
  if (strand.state == barrier)
    return strand.key < Barriers::kCount ? cat("waits at barrier ", strand.key) : "waits for the rest of its warpgroup";
  return "spins";
}

}  // namespace

void Stalls::reset() {
  if (rounds_ >= kStride) states_.clear();
  rounds_ = 0;
  is_stuck_ = false;
}

void Stalls::note_quiet_round(const Block& block) {
  if (++rounds_ % kStride != 0) return;
  u64 state = 0;
  for (const Warp& warp : block.warps) state = core::scramble(state + warp.fingerprint());
  if (states_.size() == kMostStates) states_.clear();
  is_stuck_ = is_stuck_ || !states_.insert(state).second;
}

void report_deadlock(const Block& block) {
  std::vector<std::pair<Witness, std::string>> waiters;
  bool anyone_waits = block.has_polled;
  for (const Warp& warp : block.warps) {
    std::set<std::string_view> collectives;
    for (const Strand& strand : warp.strands()) {
      if (strand.state == ready && strand.lanes != warp.running_lanes()) continue;
      Witness who = warp.witness(first_lane(strand.lanes));
      who.op = strand.state == converging || strand.state == ready ? strand.pc : strand.pc - 1;
      anyone_waits = anyone_waits || strand.state != ready;
      block.tensor.blame_shortage(who);
      const std::string& spelling = block.program.sites[who.op].spelling;
      if (strand.state == converging && spelling.find(".aligned") == std::string::npos &&
          !block.program.sites[who.op].offer && !collectives.insert(spelling).second) {
        block.reporter.unsupported(who.op, "lanes that meet at different copies of this instruction");
      }
      if (strand.state == converging && spelling.starts_with("tcgen05")) {
        block.reporter.stop(Problem::tensor_memory, who,
                            "runs an instruction for a whole warp with only lanes " + hex(strand.lanes));
      }
      const bool is_named = std::ranges::any_of(waiters, [&](const auto& other) { return other.first.op == who.op; });
      if (!is_named && waiters.size() < kMostNamed) waiters.emplace_back(who, plight(strand, warp));
    }
  }
  std::string deed = waiters.front().second + " for ever";
  for (std::size_t other = 1; other < waiters.size(); ++other) {
    const auto& [who, what] = waiters[other];
    deed += cat(other == 1 ? ", while " : " and ", "thread ", who.thread, " ", what, " with ",
                block.reporter.place(who.op));
  }
  block.reporter.stop(anyone_waits ? Problem::deadlock : Problem::endless, waiters.front().first, deed);
}

}  // namespace warpvet::sim
