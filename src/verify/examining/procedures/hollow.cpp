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
};
constexpr MostSeconds kForAFailure{.step = 4, .whole = 15};
// Every other check on the GPU is slowed meanwhile.
constexpr MostSeconds kForAWarning{.step = 1, .whole = 2};

std::optional<Fault> find_overflow(const Answer& answer) {
  const auto stray = std::ranges::find(answer.seen.faults, Kind::out_of_bounds, &Fault::kind);
  if (stray != answer.seen.faults.end()) return Fault{Kind::index_overflow, stray->detail, stray->line};
  if (answer.failure && answer.failure->cause == FailureCause::stray_access)
    return Fault{Kind::index_overflow, answer.failure->message};
  if (answer.seen.leaves_end_unwritten) return Fault{Kind::index_overflow, "the end of a result is never written"};
  return std::nullopt;
}

/// Any other exception may come from the tensors' having no values.
std::optional<Fault> find_bad_grid(const Answer& answer) {
  if (!answer.failure || !answer.failure->is_bad_grid) return std::nullopt;
  return Fault{Kind::refusal, answer.failure->message, answer.failure->line};
}

/// The simulator may give up on a long launch. That is still as far as it follows the same launch at a larger size.
bool is_clean(const Answer& answer) {
  return (!answer.failure || answer.failure->cause == FailureCause::too_long) && !find_overflow(answer);
}

class Growth {
 public:
  Growth(Examiner& examiner, const Probe& probe) : examiner_(examiner), probe_(probe) {
    for (const auto& [name, size] : probe.sizes) factor_ = std::max(factor_, size / usual(name));
  }

  /// The same call, with offsets that fit.
  bool control_is_clean() {
    if (probe_.layout != Layout::dense) return is_clean(examiner_.begin_trial(probe_).attempt({.near_strides = true}));
    return is_clean(attempt_at(most_of_a_control()));
  }

  /// Whether smaller calls are clean, and show that the whole one will end in good time.
  bool leads_up(MostSeconds most, Outcome& outcome) {
    if (probe_.layout != Layout::dense) return control_is_clean();
    const Footprint needs = examiner_.footprint(probe_.earlier_sizes);
    const auto start = std::bit_floor<std::uint64_t>(kFirstStepElements / std::max({needs.input, needs.output, 1L}));
    for (auto factor = std::clamp<std::int64_t>(static_cast<std::int64_t>(start), 1, most_of_a_control());;) {
      const Answer answer = attempt_at(factor);
      if (const auto fault = find_bad_grid(answer)) outcome.add(*fault);
      if (!is_clean(answer)) return false;
      const double room = std::sqrt(most.step / std::max(answer.seen.seconds, 1e-3));
      const double whole = answer.seen.seconds * static_cast<double>(factor_) / static_cast<double>(factor);
      const bool is_last = factor == most_of_a_control();
      outcome.too_long = is_last ? whole >= most.whole : room < 2;
      if (is_last || outcome.too_long) return !outcome.too_long;
      const auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(room)));
      factor = std::min(factor * step, most_of_a_control());
    }
  }

 private:
  std::int64_t usual(const std::string& name) const {
    if (probe_.earlier_sizes.contains(name)) return std::max<std::int64_t>(probe_.earlier_sizes.at(name), 1);
    const std::vector<SizeVariable>& variables = examiner_.problem().size_variables;
    const auto found = std::ranges::find(variables, name, &SizeVariable::name);
    return found == variables.end() ? 1 : found->stated;
  }

  /// Even an offset in bytes fits there.
  std::int64_t most_of_a_control() const {
    return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(factor_ / kReach, 1)));
  }

  Answer attempt_at(std::int64_t factor) {
    Sizes sizes = probe_.sizes;
    for (auto& [name, size] : sizes) size = size == usual(name) ? size : usual(name) * factor;
    Trial step = examiner_.begin_trial(probe_.at(sizes));
    return step.plain().failure ? step.plain() : step.attempt();
  }

  Examiner& examiner_;
  const Probe& probe_;
  std::int64_t factor_ = 1;
};

}  // namespace

bool could_reach_int32(const Footprint& stated) { return kReach * std::max(stated.input, stated.output) > INT32_MAX; }

// The largest tensor may be one that the probe does not grow, as a weight is when the batch grows.
bool is_within_reach(const Probe& probe, Examiner& examiner) {
  Footprint stated = examiner.footprint({});
  if (probe.layout != Layout::dense) stated.input = std::min(stated.input, stated.largest);
  if (!could_reach_int32(stated)) return false;
  if (probe.layout != Layout::dense) return true;
  Sizes reach;
  for (const SizeVariable& variable : examiner.problem().size_variables) {
    const auto in = [&](const Sizes& sizes) {
      return sizes.contains(variable.name) ? sizes.at(variable.name) : variable.stated;
    };
    if (in(probe.sizes) > in(probe.earlier_sizes)) reach[variable.name] = kReach * variable.stated;
  }
  const Footprint grown = examiner.footprint(reach);
  return !grown.valid || std::max(grown.input, grown.output) > INT32_MAX;
}

void hollow(Examiner& examiner, Trial& trial, Outcome& outcome) {
  if (!has_expected_answer(trial, outcome)) return;
  const Probe& probe = trial.probe();
  if (probe.layout == Layout::dense) outcome.input_shapes = describe_sizes(trial.problem(), probe.sizes);
  outcome.input_values = outcome.input_strides = "";
  outcome.skipped = "the kernel could not be followed past 2^31 elements";
  Growth growth(examiner, probe);
  const bool is_remote = !is_within_reach(probe, examiner);
  const MostSeconds most = is_remote && !examiner.rigour().remote_overflow_fails ? kForAWarning : kForAFailure;
  // On a GPU a stray access ends the process, so the control comes first.
  const bool is_simulated = trial.problem().device.is_simulated();
  if (!is_simulated && !growth.leads_up(most, outcome)) return;
  const Answer answer = trial.attempt();
  outcome.ended_process = answer.failure && !answer.failure->is_survivable();
  if (const auto fault = find_bad_grid(answer)) outcome.add(*fault);
  std::optional<Fault> fault = find_overflow(answer);
  outcome.counts = !answer.failure;
  if (!fault || (is_simulated && !growth.control_is_clean())) return;
  fault->is_remote = is_remote;
  outcome.add(std::move(*fault));
  outcome.counts = true;
}

}  // namespace warpvet::verify::procedures
