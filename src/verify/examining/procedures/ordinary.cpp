// Asks the candidate once, and judges its values. If they are random and its draws are its own, it is asked again.
#include "verify/examining/assess.hpp"
#include "verify/examining/procedure.hpp"
#include "verify/examining/reruns.hpp"
#include "verify/numerics/moments.hpp"

namespace warpvet::verify::procedures {
namespace {

// So many draws of a larger result would take too long.
constexpr std::int64_t kMostRandomElements = 1 << 21;

void judge_moments(Trial& trial, const Answer& answer, Outcome& outcome) {
  std::int64_t elements = 0;
  for (const Result& result : trial.plain().results) elements += result.tensor ? result.tensor->count() : 0;
  if (elements > kMostRandomElements) return void(outcome.skipped = "the reference is random, and its results large");
  std::vector<Answer> wanted = {trial.plain()};
  std::vector<Answer> got = {answer};
  for (int draw = 2; draw <= kReferenceDraws; ++draw) {
    trial.use_draw(draw);
    if (wanted.emplace_back(trial.run_reference(Variant::plain)).failure)
      return void(outcome.skipped = "the reference cannot run under every draw");
    if (draw > kCandidateDraws) continue;
    std::optional<Answer> again = rerun(trial, {}, outcome);
    if (!again) return;
    got.push_back(std::move(*again));
  }
  trial.use_draw(1);
  const std::vector<std::string> random = varying_results(wanted);
  assess(trial, answer, nullptr, outcome, random);
  if (random.empty() || outcome.has(Kind::wrong_shape)) return;
  for (const std::string& label : random) {
    if (find_result(answer, label) == nullptr) continue;
    if (auto fault = compare_moments(label, wanted, got)) outcome.add(std::move(*fault));
  }
  outcome.counts = true;
  outcome.is_easy = false;
}

}  // namespace

void ordinary(Examiner& examiner, Trial& trial, Outcome& outcome) {
  const auto answer = examiner.ask(trial, outcome);
  if (!answer) return;
  const Observations& plain = trial.plain().seen;
  if (plain.random && (plain.draws.empty() || plain.draws != answer->seen.draws))
    return judge_moments(trial, *answer, outcome);
  examiner.judge_values(trial, *answer, outcome);
}

}  // namespace warpvet::verify::procedures
