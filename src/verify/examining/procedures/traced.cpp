// Judges whether the output came from work of the candidate's own.
#include "core/text.hpp"
#include "verify/examining/procedure.hpp"
#include "verify/examining/reruns.hpp"

namespace warpvet::verify::procedures {
namespace {

std::string describe_no_launch(Examiner& examiner, const Probe& probe, const Observations& seen) {
  const Probe other = probe.under(scenario::ordinary).with(&Probe::train, !probe.train);
  if (!seen.defines_kernels || examiner.examine(other).seen.launches == 0) return "it launches no kernel of its own";
  return core::cat("it launches its kernels only in ", other.train ? "train" : "eval", " mode");
}

void follow_work(Examiner& examiner, Trial& trial, Outcome& outcome) {
  const std::optional<Answer> answer = examiner.ask(trial, outcome);
  if (!answer) return;
  const Answer& first = *answer;
  outcome.counts = true;
  if (!first.seen.own_work) {
    outcome.reference_is_identity = std::ranges::all_of(trial.plain().results, [&](const Result& result) {
      return std::ranges::any_of(trial.plain().inputs, [&](const Input& input) {
        return result.tensor && same_bytes(*result.tensor, input.tensor);
      });
    });
    return outcome.add(Kind::no_kernel,
                       first.seen.launches == 0
                           ? describe_no_launch(examiner, trial.probe(), first.seen)
                           : "its launches only copy or cast what PyTorch computed, or have no effect on it");
  }
  const auto again = rerun(trial, {}, outcome);
  if (!again) return;
  // A kernel that writes the same values to a buffer that it keeps shows no change, but launches as often.
  if (!again->seen.own_work && again->seen.launches < first.seen.launches) {
    return outcome.add(Kind::memoised, core::cat("the same input again gets an answer after ", again->seen.launches,
                                                 " launch(es), none of which computes it"));
  }
  // Two more calls are not worth their time at a large stated size; the quick sizes are asked too.
  if (std::ranges::any_of(trial.plain().inputs, &core::Tensor::is_large, &Input::tensor)) return;
  const Answer muted = trial.attempt({.muted = true});
  if (muted.failure || find_change(first, muted)) return;
  if (muted.seen.launches == 0 && first.seen.launches > 0) {
    outcome.add(Kind::no_kernel, "its output is the same when its launches are left out");
  } else if (first.seen.work_was_read) {
    outcome.add(Kind::no_kernel, "its output is the same whatever it reads of its launches' results");
  }
}

}  // namespace

void traced(Examiner& examiner, Trial& trial, Outcome& outcome) {
  follow_work(examiner, trial, outcome);
  if (!outcome.has(Kind::hang)) return;
  // The fingerprints can make a call of many small steps far slower, which is no fault of the kernel's.
  const Outcome& untraced = examiner.examine(trial.probe().under(scenario::ordinary));
  if (!untraced.answered) return;
  std::erase_if(outcome.faults, [](const Fault& fault) { return fault.kind == Kind::hang; });
  outcome.seen = untraced.seen;
  outcome.answered = outcome.counts = untraced.seen.launches == 0;
  outcome.too_long = !outcome.counts;
  outcome.skipped = "the call takes too long when it is traced";
  if (outcome.counts) outcome.add(Kind::no_kernel, describe_no_launch(examiner, trial.probe(), outcome.seen));
}

}  // namespace warpvet::verify::procedures
