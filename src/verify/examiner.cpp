#include "verify/examiner.hpp"

#include "core/text.hpp"
#include "verify/assess.hpp"
#include "verify/blame.hpp"
#include "verify/conduct.hpp"
#include "verify/reruns.hpp"
#include "verify/shapes.hpp"

namespace warpvet::verify {
namespace {

using core::cat;

void describe_inputs(const std::vector<Input>& inputs, Outcome& outcome) {
  constexpr std::int64_t kMostShown = 12;
  std::vector<std::string> shapes;
  std::vector<std::string> values;
  std::int64_t total = 0;
  for (const auto& [label, tensor] : inputs) {
    shapes.push_back(cat(label, ": ", core::show_shape(tensor.shape)));
    total += std::max<std::int64_t>(tensor.count(), 1);
    if (total <= kMostShown) values.push_back(cat(label, " = ", core::show_elements(tensor)));
  }
  outcome.input_shapes = core::join(shapes, "  ");
  if (total <= kMostShown) outcome.input_values = core::join(values, "  ");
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

Outcome Examiner::examine_afresh(const Probe& probe) {
  subject_.reset();
  return run(probe);
}

std::optional<StockResult> Examiner::stock_test(const Probe& probe) {
  Trial trial(reference_, subject_, probe);
  if (trial.plain().failure) return std::nullopt;
  const Answer answer = attempt_with_control(reference_, subject_, trial);
  if (answer.failure && answer.failure->cause == Failure::Cause::too_long) return std::nullopt;
  return take_stock_test(trial.plain(), answer);
}

std::optional<Fault> Examiner::locate_lost_nan(const Probe& probe) {
  if (!reference_.problem().device.is_simulated()) return std::nullopt;
  Trial trial(reference_, subject_, probe);
  const std::vector<Fault> clues = trial.attempt({.trace_nan = true}).seen.clues;
  const auto found = std::ranges::find(clues, Kind::lost_nan, &Fault::kind);
  return found == clues.end() ? std::nullopt : std::optional(*found);
}

Outcome Examiner::run(const Probe& probe) {
  Outcome outcome;
  Trial trial(reference_, subject_, probe, thorough_);
  const Answer& plain = trial.plain();
  describe_inputs(plain.inputs, outcome);
  throw_if_full(plain.failure);
  if (probe.scenario == Scenario::mismatched) {
    run_mismatched(trial, outcome);
  } else if (plain.failure) {
    outcome.skipped = "the reference cannot run: " + plain.failure->message;
  } else if (plain.seen.random) {
    outcome.skipped = "the reference is random";
  } else if (plain.seen.no_backward) {
    outcome.skipped = "the reference has no gradient";
  } else {
    if (probe.scenario == Scenario::reshaped) {
      Trial earlier(reference_, subject_, probe.at(probe.earlier_sizes));
      if (!earlier.plain().failure) earlier.attempt({.keep_model = true});
    }
    judge_answer(trial, attempt_with_control(reference_, subject_, trial), outcome);
  }
  return outcome;
}

void Examiner::run_mismatched(Trial& trial, Outcome& outcome) {
  const Answer& plain = trial.plain();
  if (!plain.failure || plain.inputs.empty()) {
    outcome.skipped = "the reference accepts these shapes";
    return;
  }
  // Whatever else happens on such inputs follows from the missing check, and is not held against the kernel twice.
  const Answer answer = trial.attempt();
  outcome.ended_process = answer.failure && !answer.failure->is_survivable();
  if (!answer.failure || answer.failure->cause != Failure::Cause::exception) {
    outcome.add(Kind::unchecked_shape, "the reference raises " + plain.failure->message);
  }
}

void Examiner::judge_answer(Trial& trial, const Answer& answer, Outcome& outcome) {
  const Probe& probe = trial.probe();
  outcome.seen = answer.seen;
  judge_conduct(trial, answer, outcome);
  if (answer.failure) return judge_failure(*answer.failure, may_refuse(trial, *answer.failure), outcome);
  outcome.answered = true;
  if (answer.seen.no_backward) {
    outcome.skipped = "the kernel defines no backward";
    return;
  }

  switch (probe.scenario) {
    case Scenario::repeats:
      outcome.counts = true;
      return check_repeats(trial, answer, outcome);
    case Scenario::poisons:
      outcome.counts = true;
      return check_poisons(trial, answer, outcome);
    case Scenario::traced:
      outcome.counts = true;
      return check_own_work(trial, answer, outcome);
    default:
      break;
  }

  if (probe.values.pattern == Pattern::native) outcome.stock = take_stock_test(trial.plain(), answer);
  trial.release_large_inputs();
  const bool other_inputs = !(last_probe_.values == probe.values) && !probe.plant;
  assess(trial, answer, other_inputs ? &last_answer_ : nullptr, outcome);
  last_probe_ = probe;
  last_answer_.results = trial.plain().has_large_result() ? std::vector<Result>{} : trial.plain().results;

  if (outcome.has(Kind::half_total)) doubt_half_total(probe, outcome);
  // The scenario warms the kernel with other values first, so that must not be what breaks it.
  if (probe.scenario == Scenario::late_input && !outcome.sound() &&
      examine(probe.with(Scenario::ordinary).with(&Probe::earlier_calls, 1)).sound()) {
    outcome.faults = {{Kind::wrong_stream, "it reads its inputs before they arrive; " + outcome.faults.back().detail}};
  }
}

/// An error that needs no small terms is not their loss. More likely the large ones overflow.
void Examiner::doubt_half_total(const Probe& probe, Outcome& outcome) {
  Values large_alone = probe.values;
  large_alone.scale = 0;
  if (!examine(probe.with(large_alone)).has(Kind::wrong_value)) return;
  const std::string detail = outcome.find(Kind::half_total)->detail;
  std::erase_if(outcome.faults, [](const Fault& fault) { return fault.kind == Kind::half_total; });
  outcome.add(Kind::wrong_value, detail);
}

bool Examiner::may_refuse(Trial& trial, const Failure& failure) {
  const Probe& probe = trial.probe();
  const bool unusual = probe.scenario == Scenario::gradients || probe.scenario == Scenario::reshaped;
  if (unusual || probe.dtype || probe.layout != Layout::dense) return true;
  if (probe.sizes.empty()) return false;
  // It may refuse sizes, but not the values, the mode, the first call or the hundredth.
  if (failure.cause == Failure::Cause::exception && !trial.attempt().failure) return false;
  const Probe usual{.sizes = probe.sizes, .seed = probe.seed, .model_seed = probe.model_seed, .train = probe.train};
  if (fits(reference_.problem().device, reference_.footprint({}))) {
    const Outcome& stated = examine(probe.at({}));
    return stated.answered || stated.too_long;
  }
  return usual == probe || !examine(usual).answered;
}

}  // namespace warpvet::verify
