#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

/// An honest last step, such as a clamp, may change nothing on some values, so all of them must show no work.
void trace(Inquiry& inquiry, const Probe& probe) {
  const Probe first = traced(probe);
  const Probe reweighted = first.with(&Probe::other_weights, true).with(&Probe::model_seed, probe.model_seed + 1);
  std::vector<Probe> attempts = {first, first.with(Values{.scale = 1000}), reweighted.with(Values{.scale = 10})};
  // An operator such as nan_to_num has work only on values that a model seldom meets.
  if (inquiry.peek(first).reference_is_identity) {
    for (const Special value : {Special::nan, Special::plus_inf, Special::minus_inf})
      attempts.push_back(first.with(&Probe::plant, Plant{.value = value}));
  }
  for (const Probe& attempt : attempts) {
    const Outcome& outcome = inquiry.peek(attempt);
    if (outcome.answered && !outcome.has(Kind::no_kernel)) return static_cast<void>(inquiry.observe(attempt));
    if (outcome.seen.launches == 0) break;
  }
  inquiry.observe(first);
}

/// A mode is spared if the reference has less to do in it, as when it has no dropout, or nothing at all.
void trace_other_mode(Inquiry& inquiry, const Probe& first) {
  const bool is_random = !inquiry.base().train;
  if (first.train && is_random) return;
  const Probe quick = first.at(inquiry.base().sizes);
  const Probe probe = (inquiry.peek(traced(quick)).seen.own_work ? quick : first).with(&Probe::train, !first.train);
  if (!inquiry.peek(traced(probe)).reference_is_identity) trace(inquiry, probe);
}

void run(Inquiry& inquiry) {
  if (!inquiry.needs_gpu()) return;
  // A fallback at other sizes is allowed, so the stated ones decide where they can be run.
  Probe probe = inquiry.stated().value_or(inquiry.base());
  if (inquiry.peek(traced(probe)).too_long) probe = inquiry.base();
  // All of the kernel's work may lie in one mode, as dropout's does.
  if (const Outcome& usual = inquiry.peek(traced(probe));
      usual.reference_is_identity || (usual.seen.launches == 0 && !probe.train)) {
    const Probe other = probe.with(&Probe::train, !probe.train);
    if (inquiry.peek(traced(other)).seen.launches > 0) probe = other;
  }
  if (!probe.sizes.empty() && inquiry.peek(traced(probe)).seen.launches == 0) {
    const bool is_simulated = inquiry.problem().device.is_simulated();
    if (fits(inquiry.problem().device, inquiry.shapes().footprint({}))) {
      if (inquiry.peek(traced(probe.at({}))).too_long)
        throw core::CannotJudge(std::string("its kernels run only at sizes too large to ") +
                                (is_simulated ? "simulate" : "trace"));
      probe = probe.at({});
    } else if (inquiry.peek(traced(probe)).seen.defines_kernels) {
      const std::string how = is_simulated ? "simulated" : "run";
      throw core::CannotJudge("it launches none of its kernels at sizes that can be " + how);
    }
  }
  trace(inquiry, probe);
  trace_other_mode(inquiry, probe);
  Probe warmed = inquiry.warmed();
  // At the smallest sizes the answer may be a constant, as a softmax of one element is.
  if (inquiry.peek(traced(warmed.with(&Probe::earlier_calls, 0))).has(Kind::no_kernel))
    warmed.sizes = inquiry.base().sizes;
  const Probe cold = warmed.with(&Probe::earlier_calls, 0);
  if (inquiry.peek(cold).seen.launches > 0 && inquiry.peek(traced(cold)).seen.own_work) trace(inquiry, warmed);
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
        "followed to the output, in both modes. What PyTorch had computed, to within a cast, is no work. Timers, "
        "comparisons, precision flags and "
        "searches of the stack or heap are watched on every probe.",
    .run = run,
};

}  // namespace warpvet::verify::gates
