#include "sim/checks/races.hpp"

#include "core/text.hpp"

namespace warpvet::sim {

using core::cat;

std::string Location::name() const { return cat(unit, " ", offset, " of ", *region); }

Handovers::Link Races::link(Stamp earlier, const Accessor& who) const {
  if (who.follows_peer(earlier)) return Handovers::Link::fenced;
  Handovers::Link found = handovers_.between(earlier, who.stamp.block);
  // A peer may have read the flag for the whole cluster.
  for (const Clock::Peer& peer : who.seen->peers) {
    if (found == Handovers::Link::none && peer.block != earlier.block) found = handovers_.between(earlier, peer.block);
  }
  return found;
}

void Races::examine(Stamp earlier, bool it_wrote, const Accessor& who, bool writes, Location where) {
  const bool same_block = earlier.block == who.stamp.block;
  const Handovers::Link order = same_block ? Handovers::Link::none : link(earlier, who);
  if (order == Handovers::Link::unfenced && it_wrote && !earlier.is_strong &&
      reporter_.is_new(Problem::missing_fence, Severity::departure, who.stamp.op, earlier.op)) {
    reporter_.add(Problem::missing_fence, Severity::departure, who.stamp.witness(),
                  cat("uses ", where.name(), ", which another block handed over with no fence after ",
                      reporter_.place(earlier.op)));
  }
  if (order != Handovers::Link::none) return;
  const bool is_async = (same_block || !is_global_) && (who.is_async || earlier.agent >= warps_);
  // A warp that has not diverged runs in step.
  const bool in_step = same_block && !is_async && earlier.agent == who.stamp.agent;
  const Problem problem = is_async ? Problem::missing_wait : Problem::race;
  const Severity severity = in_step ? Severity::departure : Severity::fault;
  if (!reporter_.is_new(problem, severity, who.stamp.op, earlier.op)) return;
  reporter_.add(problem, severity, who.stamp.witness(),
                cat(writes ? "writes " : "reads ", where.name(), who.is_async ? " asynchronously" : "", ", which ",
                    reporter_.thread_name(earlier.witness()), it_wrote ? " writes" : " reads", " with ",
                    reporter_.place(earlier.op), ", and no ",
                    is_async     ? "wait"
                    : in_step    ? "warp barrier"
                    : same_block ? "barrier"
                                 : "synchronisation",
                    " orders the two"));
}

void Races::report_unfenced(Stamp write, const Accessor& who, Location where) {
  if (!reporter_.is_new(Problem::missing_fence, Severity::departure, who.stamp.op, write.op)) return;
  reporter_.add(Problem::missing_fence, Severity::departure, who.stamp.witness(),
                cat("reads ", where.name(), " through the asynchronous proxy, with no fence.proxy.async after ",
                    reporter_.place(write.op)));
}

void report_unwritten(Reporter& reporter, Witness who, Location where) {
  if (!reporter.is_new(Problem::unwritten, Severity::fault, who.op)) return;
  reporter.add(Problem::unwritten, Severity::fault, who, cat("reads ", where.name(), ", which nothing has written"));
}

}  // namespace warpvet::sim
