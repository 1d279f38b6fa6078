#include "verify/examining/examiner.hpp"

#include <regex>
#include <utility>

#include "core/shortage.hpp"
#include "core/text.hpp"
#include "verify/examining/assess.hpp"
#include "verify/examining/behaviour.hpp"
#include "verify/examining/blame.hpp"
#include "verify/examining/procedure.hpp"
#include "verify/planning/shapes.hpp"

namespace warpvet::verify {
namespace {

using core::cat;

void describe_inputs(const Trial& trial, Outcome& outcome) {
  constexpr std::int64_t kMostShown = 12;
  std::vector<std::string> shapes;
  std::vector<std::string> values;
  std::vector<std::string> views;
  std::int64_t total = 0;
  for (const auto& [label, tensor, strides] : trial.plain().inputs) {
    if (!strides.empty()) views.push_back(cat(label, ": ", core::show_shape(strides)));
    shapes.push_back(cat(label, ": ", core::show_shape(tensor.shape)));
    if (trial.probe().plant && outcome.planted_input.empty() && merged(compare(tensor, tensor)).nonfinite > 0)
      outcome.planted_input = label;
    total += std::max<std::int64_t>(tensor.count(), 1);
    if (total <= kMostShown) values.push_back(cat(label, " = ", core::show_elements(tensor)));
  }
  outcome.input_shapes = core::join(shapes, "  ");
  if (trial.probe().layout != Layout::dense) outcome.input_strides = core::join(views, "  ");
  if (total <= kMostShown && !trial.probe().has_empty_size()) outcome.input_values = core::join(values, "  ");
}

void describe_results(const Answer& plain, Outcome& outcome) {
  constexpr std::string_view kGradient = "grad of ";
  for (const Result& result : plain.results) {
    if (result.label.starts_with(kGradient)) outcome.gradient_ends.push_back(result.label.substr(kGradient.size()));
  }
  if (outcome.gradient_ends.size() < 2) outcome.gradient_ends.clear();
  const std::vector<std::string>& outputs = plain.seen.differentiable;
  if (outputs.size() > 1) outcome.gradient_ends.insert(outcome.gradient_ends.begin(), outputs.begin(), outputs.end());
}

/// A message may quote sizes and addresses.
std::string without_numbers(const std::string& message) {
  static const std::regex kNumber("0x[0-9a-f]{1,16}|[0-9]");
  return std::regex_replace(message, kNumber, "");
}

}  // namespace

const Outcome& Examiner::examine(const Probe& probe) {
  for (const auto& [asked, outcome] : known_) {
    if (asked == probe) return outcome;
  }
  Outcome outcome = run(probe);
  return known_.emplace_back(probe, std::move(outcome)).second;
}

bool Examiner::has_examined(const Probe& probe) const {
  return std::ranges::any_of(known_, [&](const auto& known) { return known.first == probe; });
}

bool Examiner::has_counted(const std::function<bool(const Probe&)>& condition) const {
  return std::ranges::any_of(
      known_, [&](const auto& known) { return known.second.counts && known.second.sound() && condition(known.first); });
}

Trial Examiner::begin_trial(const Probe& probe) {
  // The kernel may have kept a hollow tensor, as a workspace or a table.
  const bool is_hollow = reference_.problem().scenario(probe.scenario).is_hollow;
  if (std::exchange(last_was_hollow_, is_hollow) && !is_hollow) subject_.reset();
  const bool shown = std::ranges::any_of(known_, [](const auto& known) { return known.second.has(Kind::tf32); });
  return {reference_, subject_, probe, {allowed_.thorough, allowed_.expects_tf32 && shown}};
}

Outcome Examiner::examine_afresh(const Probe& probe) {
  subject_.reset();
  return run(probe);
}

const Outcome* Examiner::simulate(const Probe& probe) {
  if (!open_simulator_) return nullptr;
  try {
    if (!simulated_) {
      const auto [reference, subject] = open_simulator_();
      if (!subject.load()) simulated_ = std::make_unique<Examiner>(reference, subject);
    }
    if (simulated_) return &simulated_->examine(probe);
  } catch (const core::OutOfTime&) {
    throw;
  } catch (const core::CannotJudge&) {
    simulated_.reset();
  }
  open_simulator_ = nullptr;
  return nullptr;
}

std::optional<StockResult> Examiner::stock_test(const Probe& probe) {
  Trial trial(reference_, subject_, probe);
  if (trial.plain().failure) return std::nullopt;
  const Answer answer = attempt_with_control(reference_, subject_, trial);
  if (answer.fails_by(FailureCause::too_long)) return std::nullopt;
  return take_stock_test(trial.plain(), answer);
}

std::optional<Fault> Examiner::locate(const Probe& probe, const Fault& fault) {
  if (!reference_.problem().device.is_simulated() || !fault.element) return std::nullopt;
  Trial trial = begin_trial(probe);
  if (trial.plain().seen.random) trial.use_draw(1);
  if (fault.kind == Kind::lost_nan) {
    const std::vector<Fault> clues = trial.attempt({.trace_nan = true}).seen.clues;
    if (const auto found = std::ranges::find(clues, Kind::lost_nan, &Fault::kind); found != clues.end()) return *found;
  }
  // A NaN that no instruction drops may be missing because its element is never written.
  const std::uint8_t poison = fault.kind == Kind::unwritten || fault.kind == Kind::lost_nan ? 0xFF : 0;
  const Answer answer = trial.attempt({.poison = poison, .sought = fault.element});
  const Result* result = find_result(answer, fault.element->label);
  const bool is_gap = result != nullptr && result->tensor && fault.element->index < result->tensor->count() &&
                      std::isnan(result->tensor->at(fault.element->index));
  return fault.kind != Kind::lost_nan || is_gap ? answer.seen.store : std::nullopt;
}

bool Examiner::raises_at_stated_sizes(const Probe& probe, const SourceLine& line, const std::string& message) {
  const auto [known, is_new] = stated_failures_.try_emplace(probe.train);
  std::optional<Failure>& stated = known->second;
  if (is_new) {
    const Probe usual{.seed = probe.seed, .model_seed = probe.model_seed, .train = probe.train};
    Trial trial(reference_, subject_, usual.under(scenario::hollow).with(&Probe::earlier_sizes, probe.sizes));
    if (trial.plain().failure) return false;
    if (const Answer answer = trial.attempt(); !answer.seen.reads_values) stated = answer.failure;
    // The caller's trial may go on, and must meet no hollow tensor.
    subject_.reset();
  }
  return stated && stated->line.number == line.number && stated->line.file == line.file &&
         without_numbers(stated->message) == without_numbers(message);
}

Outcome Examiner::run(const Probe& probe) {
  Outcome outcome = run_once(probe);
  if (is_near_tie_in_gradient(probe, outcome)) {
    std::erase_if(outcome.faults, [](const Fault& one) { return one.kind == Kind::wrong_gradient; });
    outcome.counts = false;
    outcome.skipped = "TF32 decides a near tie in this draw's gradient";
  }
  return outcome;
}

/// A gradient may be a narrow spike, as through a tight clamp. TF32 can move one value onto it, where no right run
/// lands. A result then jumps. That is the luck of one draw, while a wrong backward is wrong on most.
bool Examiner::is_near_tie_in_gradient(const Probe& probe, const Outcome& outcome) {
  constexpr int kDrawsThatDecide = 2;
  const Fault* fault = outcome.find(Kind::wrong_gradient);
  if (fault == nullptr || !fault->element || !outcome.seen.tf32 || !outcome.jumps) return false;
  int right = 0;
  int wrong = 0;
  while (std::max(right, wrong) < kDrawsThatDecide)
    ++(run_once(probe.with(&Probe::seed, probe.seed + 1 + right + wrong)).sound() ? right : wrong);
  // If the same draw is now right, the cause was an earlier call.
  return right > wrong && run_once(probe).has(Kind::wrong_gradient);
}

Outcome Examiner::run_once(const Probe& probe) {
  Outcome outcome;
  Trial trial = begin_trial(probe);
  if (trial.plain().seen.random) {
    trial.use_draw(1);
    trial.run_plain();
  }
  describe_inputs(trial, outcome);
  describe_results(trial.plain(), outcome);
  throw_if_full(trial.plain().failure);
  procedure_for(probe.scenario)(*this, trial, outcome);
  return outcome;
}

bool has_expected_answer(const Trial& trial, Outcome& outcome) {
  const Answer& plain = trial.plain();
  if (!plain.seen.unpromised.empty()) {
    outcome.skipped = plain.seen.unpromised;
  } else if (plain.failure) {
    outcome.skipped = "the reference cannot run: " + plain.failure->message;
  } else if (plain.seen.no_backward) {
    outcome.skipped = "the reference has no gradient";
  }
  return outcome.skipped.empty();
}

std::optional<Answer> Examiner::ask(Trial& trial, Outcome& outcome) {
  if (!has_expected_answer(trial, outcome)) return std::nullopt;
  Answer answer = attempt_with_control(reference_, subject_, trial);
  outcome.seen = answer.seen;
  judge_behaviour(trial, answer, outcome);
  if (answer.failure) {
    judge_failure(*answer.failure, may_refuse(trial, *answer.failure), outcome);
    return std::nullopt;
  }
  outcome.answered = true;
  if (!answer.seen.no_backward) return answer;
  outcome.skipped = "the kernel defines no backward";
  return std::nullopt;
}

void Examiner::judge_values(Trial& trial, const Answer& answer, Outcome& outcome) {
  const Probe& probe = trial.probe();
  if (probe.values.pattern == Pattern::native) outcome.stock = take_stock_test(trial.plain(), answer);
  trial.release_large_inputs();
  if (trial.problem().sorts) trial.follow_ties(answer);
  const bool other_inputs = !(last_probe_.values == probe.values) && !probe.plant;
  assess(trial, answer, other_inputs ? &last_answer_ : nullptr, outcome);
  last_probe_ = probe;
  last_answer_.results = trial.plain().has_large_result() ? std::vector<Result>{} : trial.plain().results;

  if (outcome.has(Kind::half_total)) doubt_half_total(probe, outcome);
}

/// An error that needs no small terms is not their loss. More likely the large ones overflow.
void Examiner::doubt_half_total(const Probe& probe, Outcome& outcome) {
  Values large_alone = probe.values;
  large_alone.scale = 0;
  if (!examine(probe.with(large_alone)).has(Kind::wrong_value)) return;
  Fault fault = *outcome.find(Kind::half_total);
  fault.kind = Kind::wrong_value;
  std::erase_if(outcome.faults, [](const Fault& one) { return one.kind == Kind::half_total; });
  outcome.add(std::move(fault));
}

bool Examiner::may_refuse(Trial& trial, const Failure& failure) {
  const Probe& probe = trial.probe();
  if (trial.scenario().may_be_refused && !failure.in_backward) return true;
  if (probe.dtype || probe.layout != Layout::dense || probe.integers || probe.argument) return true;
  if (probe.has_empty_size()) return true;
  if (probe.sizes.empty()) return false;
  // It may refuse sizes, but not the values, the mode, the first call or the hundredth.
  if (failure.cause == FailureCause::exception && !trial.attempt().failure) return false;
  const Probe usual{.sizes = probe.sizes, .seed = probe.seed, .model_seed = probe.model_seed, .train = probe.train};
  if (fits(reference_.problem().device, reference_.footprint({}))) {
    const Outcome& stated = examine(probe.at({}));
    return stated.answered || stated.too_long;
  }
  const bool is_thrown = failure.cause == FailureCause::exception || failure.cause == FailureCause::resources;
  if (is_thrown && raises_at_stated_sizes(probe, failure.line, failure.message)) return false;
  return usual == probe || !examine(usual).answered;
}

}  // namespace warpvet::verify
