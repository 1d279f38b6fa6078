#include "verify/examining/reruns.hpp"

#include "core/text.hpp"
#include "verify/examining/behaviour.hpp"
#include "verify/numerics/compare.hpp"

namespace warpvet::verify {

using core::cat;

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
                  has_mismatch(all) ? HUGE_VAL : all.error / all.scale, Element{before.label, index}};
  }
  return std::nullopt;
}

std::optional<Answer> rerun(Trial& trial, const Conditions& conditions, Outcome& outcome) {
  Answer answer = trial.attempt(conditions);
  judge_behaviour(trial, answer, outcome);
  if (!answer.failure) return answer;
  judge_failure(*answer.failure, false, outcome);
  return std::nullopt;
}

}  // namespace warpvet::verify
