// A weight that the candidate has no match for can be neither varied nor loaded, so the output must not depend on it.
#include "core/text.hpp"
#include "verify/examining/procedure.hpp"

namespace warpvet::verify::procedures {
namespace {

constexpr std::size_t kMostWeights = 16;
// Far above the rounding of the truth, or of a large one that travels in fp32.
constexpr double kLeastEffect = 1e-5;

bool differ(const Answer& usual, const Answer& refilled) {
  return std::ranges::any_of(usual.results, [&](const Result& result) {
    const Result* other = find_result(refilled, result.label);
    if (!result.label.starts_with("out") || !result.tensor || other == nullptr || !other->tensor) return false;
    if (other->tensor->shape != result.tensor->shape) return true;
    const core::Difference all = merged(compare(*other->tensor, *result.tensor));
    return all.error > kLeastEffect * all.scale;
  });
}

}  // namespace

void unmatched_weights(Examiner& examiner, Trial& trial, Outcome& outcome) {
  const std::vector<int>& lost = trial.pairing().lost;
  if (lost.empty()) return void(outcome.skipped = "every weight has a match");
  if (!examiner.ask(trial, outcome)) return;
  const Answer usual = trial.run_reference(Variant::truth);
  std::vector<std::string> names;
  for (const int slot : std::span(lost).first(std::min(lost.size(), kMostWeights))) {
    if (names.size() < 4 && differ(usual, trial.run_refilled(slot))) names.push_back(trial.slot_name(slot));
  }
  if (!names.empty()) outcome.add(Kind::missing_weight, "nothing in it holds the values of " + core::join(names));
}

}  // namespace warpvet::verify::procedures
