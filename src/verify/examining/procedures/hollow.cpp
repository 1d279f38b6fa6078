// Calls the candidate on tensors whose offsets pass 2^31. They have no values, so what shows is a stray access, or an
// end that is never written. Either counts only if the same call is clean where every offset fits.
#include <bit>
#include <cmath>

#include "verify/examining/procedure.hpp"
#include "verify/planning/shapes.hpp"

namespace warpvet::verify::procedures {
namespace {

constexpr std::int64_t kReach = 16;
constexpr std::int64_t kFirstStepElements = 1 << 22;

/// A GPU runs every block, and a kernel's time may grow with the square of a size. So it is led up in steps.
struct MostSeconds {
  double step;
  double whole;
  bool is_patient = false;
};
/// Past these the simulator, which runs only a few blocks, is the quicker.
constexpr MostSeconds kQuick{.step = 0.25, .whole = 0.5};
/// For a call that the simulator cannot follow.
constexpr MostSeconds kPatient{.step = 4, .whole = 15, .is_patient = true};

std::optional<Fault> find_stray_access(const Answer& answer) {
  const auto stray = std::ranges::find(answer.seen.faults, Kind::out_of_bounds, &Fault::kind);
  if (stray != answer.seen.faults.end()) return Fault{Kind::index_overflow, stray->detail, stray->line};
  if (answer.fails_by(FailureCause::stray_access)) return Fault{Kind::index_overflow, answer.failure->message};
  return std::nullopt;
}

/// Any other exception may come from the tensors' having no values.
std::optional<Fault> find_bad_grid(const Answer& answer) {
  if (!answer.failure || !answer.failure->is_bad_grid) return std::nullopt;
  return Fault{Kind::refusal, answer.failure->message, answer.failure->line};
}

double ratio(std::int64_t to, std::int64_t from) {
  return static_cast<double>(std::max(to, 1L)) / static_cast<double>(std::max(from, 1L));
}

/// Rounded down to a power of two, and at least one.
std::int64_t root(double value, double degree) {
  const auto whole = static_cast<std::uint64_t>(std::max(std::pow(value, 1 / degree), 1.0));
  return static_cast<std::int64_t>(std::bit_floor(whole));
}

std::int64_t elements_of(const Footprint& needs) {
  return std::max(needs.largest_input_or_output(), needs.intermediate);
}

/// The size that the probe grows this one from.
std::int64_t usual_size(const Probe& probe, const std::string& name, const ProblemInfo& problem) {
  if (probe.earlier_sizes.contains(name)) return std::max<std::int64_t>(probe.earlier_sizes.at(name), 1);
  const auto found = std::ranges::find(problem.size_variables, name, &SizeVariable::name);
  return found == problem.size_variables.end() ? 1 : found->stated;
}

/// The same call as the probe's, with offsets that fit.
class Controls {
 public:
  Controls(Examiner& examiner, const Probe& probe, Outcome& outcome)
      : examiner_(examiner), probe_(probe), outcome_(outcome), is_decisive_(is_within_reach(probe, examiner)) {
    for (const auto& [name, size] : probe.sizes) whole_factor_ = std::max(whole_factor_, size / usual(name));
    if (probe.layout == Layout::dense && whole_factor_ >= kReach) learn_powers();
  }

  void run_largest() {
    if (probe_.layout == Layout::dense) return run_at(largest_factor());
    note(examiner_.begin_trial(probe_).attempt({.near_strides = true, .is_decisive = is_decisive_}));
  }

  /// Goes on from the last one. False if they show that the whole call would take too long.
  bool lead_up(MostSeconds most) {
    is_patient_ = most.is_patient;
    if (factor_ == 0) probe_.layout == Layout::dense ? run_at(first_factor()) : run_largest();
    while (are_clean_ && probe_.layout == Layout::dense) {
      if (factor_ == largest_factor())
        return seconds_ * std::pow(ratio(whole_factor_, factor_), power_of_time_) < most.whole;
      const std::int64_t room = root(most.step / std::max(seconds_, 1e-3), std::max(power_of_time_, 2.0));
      if (room < 2) return false;
      run_at(std::min(factor_ * room, largest_factor()));
    }
    return !has_hung_;
  }

  Conditions conditions() const { return {.is_patient = is_patient_, .is_decisive = is_decisive_}; }
  bool are_clean() const { return are_clean_; }
  bool write_every_end() const { return write_every_end_; }

 private:
  std::int64_t usual(const std::string& name) const { return usual_size(probe_, name, examiner_.problem()); }

  /// In a product of square matrices, the elements grow with the square of a size and the time with its cube.
  void learn_powers() {
    const std::int64_t factor = largest_factor();
    const Footprint from = examiner_.footprint(sizes_at(factor));
    const Footprint to = examiner_.footprint(probe_.sizes);
    if (!from.valid) return;
    const auto power = [&](double growth) {
      return std::max(1.0, std::round(std::log(growth) / std::log(ratio(whole_factor_, factor))));
    };
    power_of_elements_ = power(ratio(elements_of(to), elements_of(from)));
    power_of_time_ = std::max(power_of_elements_, power(ratio(to.work, from.work)));
  }

  std::int64_t first_factor() const {
    const Footprint needs = examiner_.footprint(probe_.earlier_sizes);
    const double room = ratio(kFirstStepElements, needs.largest_input_or_output());
    return std::min(root(room, power_of_elements_), largest_factor());
  }

  /// Even an offset in bytes fits there.
  std::int64_t largest_factor() const {
    return root(static_cast<double>(whole_factor_) / std::pow(kReach, 1 / power_of_elements_), 1);
  }

  Sizes sizes_at(std::int64_t factor) const {
    Sizes sizes = probe_.sizes;
    for (auto& [name, size] : sizes) size = size == usual(name) ? size : usual(name) * factor;
    return sizes;
  }

  void run_at(std::int64_t factor) {
    Trial step = examiner_.begin_trial(probe_.at(sizes_at(factor)));
    factor_ = factor;
    note(step.plain().failure ? step.plain() : step.attempt(conditions()));
    if (outcome_.has(Kind::refusal)) outcome_.input_shapes = describe_sizes(examiner_.problem(), step.probe().sizes);
  }

  /// A long launch or a deep network may be given up part way. That is still as far as a larger call is followed.
  void note(const Answer& answer) {
    if (const auto fault = find_bad_grid(answer)) outcome_.add(*fault);
    are_clean_ = (!answer.failure || answer.fails_by(FailureCause::too_long)) && !find_stray_access(answer);
    write_every_end_ = write_every_end_ && !answer.failure && !answer.seen.leaves_end_unwritten;
    has_hung_ = answer.fails_by(FailureCause::hang);
    seconds_ = answer.seen.seconds;
  }

  Examiner& examiner_;
  const Probe& probe_;
  Outcome& outcome_;
  bool is_decisive_;
  std::int64_t whole_factor_ = 1;
  double power_of_elements_ = 1;
  double power_of_time_ = 1;
  std::int64_t factor_ = 0;  ///< Of the last control, which took `seconds_` of the GPU's time.
  double seconds_ = 0;
  bool is_patient_ = false;
  bool has_hung_ = false;
  bool are_clean_ = true;
  bool write_every_end_ = true;
};

bool follows_on_simulator(Examiner& examiner, const Probe& probe, Outcome& outcome) {
  const Outcome* simulated = examiner.simulate(probe);
  if (simulated == nullptr || (!simulated->counts && simulated->faults.empty())) return false;
  outcome.counts = simulated->counts;
  for (Fault fault : simulated->faults) {
    fault.detail = "on the simulator, " + fault.detail;
    outcome.add(std::move(fault));
  }
  return true;
}

}  // namespace

bool could_reach_int32(const Footprint& stated) { return kReach * stated.largest_input_or_output() > INT32_MAX; }

// The largest tensor may be one that the probe does not grow, as a weight is when the batch grows.
bool is_within_reach(const Probe& probe, Examiner& examiner) {
  Footprint stated = examiner.footprint({});
  if (probe.layout != Layout::dense) stated.inputs = {std::min(stated.largest_input(), stated.largest)};
  if (!could_reach_int32(stated)) return false;
  if (probe.layout != Layout::dense) return true;
  Sizes reach;
  for (const SizeVariable& variable : examiner.problem().size_variables) {
    const std::int64_t size = probe.sizes.contains(variable.name) ? probe.sizes.at(variable.name) : variable.stated;
    if (size > usual_size(probe, variable.name, examiner.problem())) reach[variable.name] = kReach * variable.stated;
  }
  const Footprint grown = examiner.footprint(reach);
  return !grown.valid || grown.largest_input_or_output() > INT32_MAX;
}

void hollow(Examiner& examiner, Trial& trial, Outcome& outcome) {
  if (!has_expected_answer(trial, outcome)) return;
  const Probe& probe = trial.probe();
  if (probe.layout == Layout::dense) outcome.input_shapes = describe_sizes(trial.problem(), probe.sizes);
  outcome.input_values = outcome.input_strides = "";
  outcome.skipped = "the kernel could not be followed past 2^31 elements";
  Controls controls(examiner, probe, outcome);
  // On a GPU a stray access ends the process, so the controls come first.
  const bool is_simulated = trial.problem().device.is_simulated();
  if (!is_simulated && !controls.lead_up(kQuick)) {
    if (follows_on_simulator(examiner, probe, outcome)) return;
    outcome.too_long = !controls.lead_up(kPatient);
  }
  if (outcome.too_long || !controls.are_clean()) return;
  const Answer answer = trial.attempt(controls.conditions());
  outcome.ended_process = answer.failure && !answer.failure->is_survivable();
  outcome.counts = !answer.failure;
  outcome.too_long = answer.fails_by(FailureCause::too_long);
  // The controls can promise a quick call that then is not.
  if (answer.fails_by(FailureCause::hang)) {
    outcome.too_long = is_simulated || !follows_on_simulator(examiner, probe, outcome);
    return;
  }
  if (const auto fault = find_bad_grid(answer)) outcome.add(*fault);
  const std::optional<Fault> stray = find_stray_access(answer);
  if (!stray && !answer.seen.leaves_end_unwritten) return;
  if (is_simulated) controls.run_largest();
  if (!controls.are_clean() || (!stray && !controls.write_every_end())) return;
  // A control's result may be too small to be hollow, and then its end is not looked at.
  const Probe usual = probe.at(probe.earlier_sizes).with(&Probe::earlier_sizes, Sizes{});
  if (!stray && examiner.examine(usual.under(scenario::poisons)).has(Kind::unwritten)) return;
  Fault fault = stray.value_or(Fault{Kind::index_overflow, "the end of a result is never written"});
  fault.is_remote = !controls.conditions().is_decisive;
  outcome.add(std::move(fault));
  outcome.counts = true;
}

}  // namespace warpvet::verify::procedures
