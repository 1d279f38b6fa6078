#include "verify/examining/trial.hpp"

#include <utility>

namespace warpvet::verify {

Trial::Trial(Reference& reference, Subject& subject, Probe probe, Economy economy)
    : reference_(reference), subject_(subject), probe_(std::move(probe)), economy_(economy) {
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
  for (int slot = 0; slot < std::ssize(built.slots); ++slot) {
    const bool is_shared = std::ranges::count(blueprint_.slots, built.slots[slot].name, &Slot::name) > 0;
    if (!built.slots[slot].is_float && !is_shared) counters_.push_back(slot);
  }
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
  setups_.reference.returned = setups_.candidate.returned = {};
  setups_.candidate.returned_inputs = {};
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

Answer Trial::run_refilled(int slot) {
  Setup setup = setups_.reference;
  setup.refills.push_back({slot, probe_.model_seed + 1, 0.25, 0.75});
  return reference_.run(probe_, setup, Variant::truth);
}

void Trial::use_draw(int draw) {
  // A kernel may count its calls in a buffer, to seed a generator of its own.
  if (setups_.candidate.draw == 0) std::ranges::copy(counters_, std::back_inserter(setups_.candidate.kept_dtype));
  setups_.reference.draw = setups_.candidate.draw = draw;
}

Answer Trial::attempt(Conditions conditions) {
  constexpr std::int64_t kFarSize = 1 << 14;
  if (build_failure_) return {.failure = build_failure_};
  for (const SizeVariable& variable : problem().size_variables) {
    const std::int64_t size = probe_.sizes.contains(variable.name) ? probe_.sizes.at(variable.name) : 0;
    conditions.past_stated = conditions.past_stated || size > variable.stated;
    if (size <= std::max(kFarSize, 2 * variable.stated)) continue;
    conditions.far_past_stated = true;
    conditions.is_aimed = subject_.coverage.has_threshold_near(size);
  }
  // The candidate keeps its model between attempts, so a trace's long run of earlier calls is made only once.
  const bool is_warm = has_answered_ && probe_.scenario == scenario::traced;
  Answer answer = subject_.run(is_warm ? probe_.with(&Probe::earlier_calls, 0) : probe_, blueprint_.recipe,
                               setups_.candidate, plain_.inputs, conditions);
  has_answered_ = !answer.failure;
  subject_.coverage.add(std::exchange(answer.seen.lines, {}), std::exchange(answer.seen.thresholds, {}));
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
