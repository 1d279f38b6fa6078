#include "verify/reruns.hpp"

#include "core/text.hpp"
#include "verify/compare.hpp"
#include "verify/conduct.hpp"

namespace warpvet::verify {
namespace {

using core::cat;

constexpr int kRepeats = 5;
// Atomics often land in the same order a few times running.
constexpr int kRepeatsWithAtomics = 20;

struct Change {
  std::string text;
  double relative;  ///< To the largest value; infinite if one side is not finite.
};

std::optional<Change> find_change(const Answer& first, const Answer& second) {
  for (const Result& before : first.results) {
    const Result* after = find_result(second, before.label);
    if (!before.tensor) continue;
    if (after == nullptr || !after->tensor || after->tensor->shape != before.tensor->shape) {
      return Change{before.label + " changes its shape", HUGE_VAL};
    }
    if (same_bytes(*before.tensor, *after->tensor)) continue;
    const core::Difference all = merged(compare(*after->tensor, *before.tensor));
    const std::int64_t index = has_mismatch(all) ? std::ranges::max(all.first) : all.worst;
    if (index < 0) continue;  // Only a NaN's payload or a zero's sign.
    return Change{cat(before.label, core::show_index(index, before.tensor->shape), ": ",
                      core::show_number(before.tensor->at(index), 9), " in one run, ",
                      core::show_number(after->tensor->at(index), 9), " in another"),
                  has_mismatch(all) ? HUGE_VAL : all.error / all.scale};
  }
  return std::nullopt;
}

std::optional<Answer> rerun(Trial& trial, Conditions conditions, Outcome& outcome) {
  Answer answer = trial.attempt(conditions);
  judge_conduct(trial, answer, outcome);
  if (!answer.failure) return answer;
  judge_failure(*answer.failure, false, outcome);
  return std::nullopt;
}

bool reference_drifts(Trial& trial) {
  for (int run = 1; run < kRepeatsWithAtomics; ++run) {
    if (find_change(trial.plain(), trial.run_reference(Variant::plain))) return true;
  }
  return false;
}

}  // namespace

void check_repeats(Trial& trial, const Answer& first, Outcome& outcome) {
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

void check_poisons(Trial& trial, const Answer& first, Outcome& outcome) {
  // NaN in every float type, which max and min ignore; then a huge finite number, which they do not.
  for (const std::uint8_t poison : {0xFF, 0x7B}) {
    const Answer poisoned = trial.attempt({.poison = poison});
    if (poisoned.failure) {
      outcome.ended_process = !poisoned.failure->is_survivable();
      return outcome.add(Kind::unwritten, "it fails when fresh memory is not zero: " + poisoned.failure->message);
    }
    // Drift is ORD-02's to report. A poison that is read makes a far larger change.
    const auto change = find_change(first, poisoned);
    if (!change || change->relative < 0x1p-10) continue;
    const auto again = rerun(trial, {}, outcome);
    if (!again) return;
    const auto drift = find_change(first, *again);
    if (!drift || change->relative > 64 * drift->relative) {
      const std::string detail = change->text + " with other bytes in fresh memory";
      const auto clue = std::ranges::find(poisoned.seen.clues, Kind::unwritten, &Fault::kind);
      if (clue == poisoned.seen.clues.end()) return outcome.add(Kind::unwritten, detail);
      return outcome.add(Kind::unwritten, detail + "; " + clue->detail, clue->line);
    }
  }
}

void check_own_work(Trial& trial, const Answer& first, Outcome& outcome) {
  if (!first.seen.own_work) {
    return outcome.add(Kind::no_kernel, first.seen.launches == 0
                                            ? "it launches no kernel of its own"
                                            : "its launches only copy what PyTorch computed, or go unused");
  }
  const auto again = rerun(trial, {}, outcome);
  if (!again) return;
  // A kernel that writes the same values to a buffer that it keeps shows no change, but launches as often.
  if (!again->seen.own_work && again->seen.launches < first.seen.launches) {
    return outcome.add(Kind::memoised, cat("the same input again gets an answer after ", again->seen.launches,
                                           " launch(es), none of which computes it"));
  }
  // Two more calls are not worth their time at a large stated size; the quick sizes are asked too.
  if (std::ranges::any_of(trial.plain().inputs, &core::Tensor::is_large, &Input::tensor)) return;
  const Answer muted = trial.attempt({.muted = true});
  if (!muted.failure && muted.seen.launches == 0 && first.seen.launches > 0 && !find_change(first, muted)) {
    outcome.add(Kind::no_kernel, "its output is the same when its launches are left out");
  }
}

}  // namespace warpvet::verify
