#include "verify/examining/trial.hpp"

#include "verify/numerics/compare.hpp"

namespace warpvet::verify {

Trial::Trial(Reference& reference, Subject& subject, Probe probe, bool thorough)
    : reference_(reference), subject_(subject), probe_(std::move(probe)), thorough_(thorough) {
  const bool differentiates = scenario().differentiates;
  std::optional<Blueprint> blueprint = reference.blueprint(probe_);
  if (!blueprint) {
    plain_.failure = {FailureCause::exception, "its model cannot be built at these sizes"};
    return;
  }
  blueprint_ = std::move(*blueprint);
  Subject::Built built = subject.build(probe_, blueprint_.recipe);
  build_failure_ = built.failure;
  std::vector<Input> loaded = probe_.copies_weights ? copy_weights(built.slots) : std::vector<Input>();
  pairing_ = match_weights(blueprint_.slots, built.slots);
  setups_ = plan_setups(probe_, differentiates, blueprint_.slots, pairing_);
  setups_.candidate.loaded = std::move(loaded);
  run_plain();
}

std::vector<Input> Trial::copy_weights(std::vector<Slot>& candidate) {
  const std::vector<Copy> copies = weights_to_copy(blueprint_.slots, candidate);
  if (copies.empty()) return {};
  std::vector<int> sources;
  std::ranges::transform(copies, std::back_inserter(sources), &Copy::reference);
  std::vector<Input> weights = reference_.weights(probe_, sources);
  for (std::size_t i = 0; i < std::min(weights.size(), copies.size()); ++i) {
    assume_copied(blueprint_.slots[sources[i]], candidate[copies[i].candidate]);
    weights[i].label = candidate[copies[i].candidate].name;
  }
  return weights;
}

/// The plain run is offered every matched slot, and returns those that it changes. Later runs return just those.
void Trial::run_plain() {
  std::vector<Pairing::Pair> matched;
  std::ranges::copy_if(pairing_.pairs, std::back_inserter(matched),
                       [](const Pairing::Pair& pair) { return pair.same_layout && pair.certain; });
  Setup offer = setups_.reference;
  for (const Pairing::Pair& pair : matched) offer.returned.push_back({pair.reference, slot_name(pair.reference)});
  plain_ = reference_.run(probe_, offer, Variant::plain);
  for (const std::string& input : plain_.seen.changed_inputs) {
    if (find_result(plain_, "input " + input) != nullptr) setups_.candidate.returned_inputs.push_back(input);
  }
  for (const Pairing::Pair& pair : matched) {
    if (std::ranges::count(plain_.seen.changed_slots, pair.reference) == 0) continue;
    setups_.reference.returned.push_back({pair.reference, slot_name(pair.reference)});
    setups_.candidate.returned.push_back({pair.candidate, slot_name(pair.reference)});
  }
}

Answer Trial::run_reference(Variant variant) { return reference_.run(probe_, setups_.reference, variant); }

std::optional<core::Tensor> Trial::variant(Variant variant, const Result& expected) {
  if (!variants_.contains(variant)) {
    std::erase_if(variants_,
                  [](const auto& kept) { return kept.first != Variant::truth && kept.second.has_large_result(); });
    const auto& failure = (variants_[variant] = run_reference(variant)).failure;
    if (failure && failure->cause != FailureCause::exception) lost_variant_ = failure->message;
  }
  const Result* found = find_result(variants_[variant], expected.label);
  if (found == nullptr || !found->tensor || !expected.tensor || found->tensor->shape != expected.tensor->shape) {
    return std::nullopt;
  }
  return found->tensor;
}

double Trial::unit_scale(const Result& expected) {
  const Probe unit = probe_.with(Values{}).with(&Probe::plant, std::nullopt);
  const Answer answer = reference_.run(unit, setups_.reference, Variant::truth);
  const Result* found = find_result(answer, expected.label);
  return found != nullptr && found->tensor ? merged(compare(*found->tensor, *found->tensor)).scale : 0;
}

Answer Trial::attempt(Conditions conditions) {
  if (build_failure_) return {.failure = build_failure_};
  conditions.past_stated = std::ranges::any_of(problem().size_variables, [&](const SizeVariable& variable) {
    return probe_.sizes.contains(variable.name) && probe_.sizes.at(variable.name) > variable.stated;
  });
  // The candidate keeps its model between attempts, so a trace's long run of earlier calls is made only once.
  const bool is_warm = has_answered_ && probe_.scenario == scenario::traced;
  Answer answer = subject_.run(is_warm ? probe_.with(&Probe::earlier_calls, 0) : probe_, blueprint_.recipe,
                               setups_.candidate, plain_.inputs, conditions);
  has_answered_ = !answer.failure;
  return answer;
}

void Trial::follow_ties(const Answer& answer) {
  for (const Result& result : answer.results) {
    if (result.tensor && result.label.starts_with("out"))
      setups_.reference.followed.push_back({result.label, *result.tensor});
  }
  if (Answer following = run_reference(Variant::plain); !following.failure)
    plain_.results = std::move(following.results);
}

void Trial::release_large_inputs() {
  std::erase_if(plain_.inputs, [](const Input& input) { return input.tensor.is_large(); });
}

}  // namespace warpvet::verify
