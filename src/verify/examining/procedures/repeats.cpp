// Runs the candidate several times on one input, and compares the runs with each other.
#include "verify/examining/procedure.hpp"
#include "verify/examining/reruns.hpp"

namespace warpvet::verify::procedures {
namespace {

constexpr int kRepeats = 5;
// Atomics often land in the same order a few times running.
constexpr int kRepeatsWithAtomics = 20;

bool reference_drifts(Trial& trial) {
  for (int run = 1; run < kRepeatsWithAtomics; ++run) {
    if (find_change(trial.plain(), trial.run_reference(Variant::plain))) return true;
  }
  return false;
}

}  // namespace

void repeats(Examiner& examiner, Trial& trial, Outcome& outcome) {
  const std::optional<Answer> answer = examiner.ask(trial, outcome);
  if (!answer) return;
  const Answer& first = *answer;
  outcome.counts = true;
  for (int run = 1; run < (first.seen.float_atomics ? kRepeatsWithAtomics : kRepeats); ++run) {
    const auto again = rerun(trial, {.schedule = run}, outcome);
    if (!again) return;
    const auto change = find_change(first, *again);
    if (!change) continue;
    if (!first.seen.float_atomics && reference_drifts(trial)) {
      outcome.skipped = "PyTorch's own kernels drift on this problem";
      outcome.counts = false;
    } else {
      outcome.add(Kind::drift, change->text + (first.seen.float_atomics ? "; the kernel uses float atomics" : ""));
    }
    return;
  }
}

}  // namespace warpvet::verify::procedures
