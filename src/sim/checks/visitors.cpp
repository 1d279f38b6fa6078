#include "sim/checks/visitors.hpp"

#include "core/text.hpp"
#include "sim/block.hpp"

namespace warpvet::sim {

using core::cat;

void Visitors::note(const Accessor& who) {
  Reporter& reporter = block_.reporter;
  const Stamp visit = who.stamp;
  const Stamp start = block_.started();
  if (visit.block != start.block && who.seen->peer(start.block) == nullptr &&
      block_.shared.races().link(start, who) == Handovers::Link::none &&
      reporter.is_new(Problem::race, Severity::departure, visit.op)) {
    reporter.add(Problem::race, Severity::departure, visit.witness(),
                 cat("uses the shared memory of ", reporter.block_name(block_.number()),
                     ", and no barrier shows that that block has started"));
  }
  if (block_.has_exited()) return report(visit);
  const auto known = std::ranges::find_if(
      latest_, [&](const Stamp& other) { return other.block == visit.block && other.agent == visit.agent; });
  (known != latest_.end() ? *known : latest_.emplace_back()) = visit;
}

void Visitors::check_exit() {
  if (latest_.empty()) return;
  Clock seen;
  for (u32 warp = 0; warp < block_.order.warps(); ++warp) block_.order.release(warp, seen);
  const Accessor leaver{.stamp = block_.started(), .seen = &seen, .is_async = true};
  for (const Stamp& visit : latest_) {
    const bool is_past = visit.block == leaver.stamp.block
                             ? leaver.follows(visit)
                             : block_.shared.races().link(visit, leaver) != Handovers::Link::none;
    if (!is_past) report(visit);
  }
}

void Visitors::report(Stamp visit) {
  Reporter& reporter = block_.reporter;
  if (!reporter.is_new(Problem::race, Severity::fault, visit.op)) return;
  reporter.add(Problem::race, Severity::fault, visit.witness(),
               cat("uses the shared memory of ", reporter.block_name(block_.number()),
                   ", and no barrier keeps that block from exiting first"));
}

}  // namespace warpvet::sim
