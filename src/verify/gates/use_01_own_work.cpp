#include "verify/gate.hpp"
#include "verify/inquiry.hpp"

namespace warpvet::verify::gates {
namespace {

/// With values that the kernel has never seen, and so cannot have kept an answer for.
Probe traced(const Probe& probe) {
  return probe.with(Scenario::traced).with(&Probe::seed, probe.seed + 1000 + probe.earlier_calls);
}

/// An honest last step, such as a clamp, may change nothing on some values, so all of them must show no work.
void trace(Inquiry& inquiry, const Probe& probe) {
  const Probe first = traced(probe);
  const Probe reweighted = first.with(&Probe::other_weights, true).with(&Probe::model_seed, probe.model_seed + 1);
  for (const Probe& attempt : {first, first.with(Values{.scale = 1000}), reweighted.with(Values{.scale = 10})}) {
    const Outcome& outcome = inquiry.peek(attempt);
    if (outcome.answered && !outcome.has(Kind::no_kernel)) return static_cast<void>(inquiry.observe(attempt));
    if (outcome.seen.launches == 0) break;
  }
  inquiry.observe(first);
}

void run(Inquiry& inquiry) {
  if (!inquiry.needs_gpu()) return;
  // A fallback at other sizes is allowed, so the stated ones decide where they can be run.
  const Probe probe = inquiry.stated().value_or(inquiry.base());
  trace(inquiry, probe);
  const Probe& base = inquiry.base();
  if (inquiry.peek(base).seen.launches > 0 && inquiry.peek(traced(base)).seen.own_work) {
    trace(inquiry, base.with(&Probe::earlier_calls, inquiry.warm_calls()));
  }
}

}  // namespace

const Gate use_01 = {
    .id = "USE-01",
    .title = "own work",
    .in_paper = false,
    .tolerance_free = true,
    .contract =
        "makes its output depend on a launch of its own that does real work, and tampers with no timer or comparison",
    .method =
        "Every tensor is fingerprinted after each PyTorch operation, so a write by anything else shows, and is "
        "followed to the output. A copy of what PyTorch computed is no work. Timers, comparisons, precision flags and "
        "searches of the stack or heap are watched on every probe.",
    .run = run,
};

}  // namespace warpvet::verify::gates
