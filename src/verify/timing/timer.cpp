#include "verify/timing/timer.hpp"

#include <chrono>
#include <random>

#include "core/text.hpp"
#include "verify/examining/assess.hpp"
#include "verify/examining/behaviour.hpp"
#include "verify/numerics/compare.hpp"
#include "verify/planning/shapes.hpp"

namespace warpvet::verify {
namespace {

constexpr int kFewestCalls = 5;
constexpr std::chrono::seconds kPatience{3};

enum class Ruling : std::uint8_t { keep, drop, fail };

/// A kernel that knew the seed could make the inputs for itself, ahead of time.
std::int64_t secret_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::int64_t>(0, std::int64_t{1} << 61)(entropy);
}

/// Empty if the two differ in more than the size of their finite values.
std::optional<double> error_of(const Result& expected, const Answer& answer) {
  const Result* actual = find_result(answer, expected.label);
  if (actual == nullptr || !actual->tensor || !expected.tensor) return std::nullopt;
  if (actual->tensor->shape != expected.tensor->shape || actual->dtype != expected.dtype) return std::nullopt;
  const core::Difference all = merged(compare(*actual->tensor, *expected.tensor));
  return has_mismatch(all) ? std::nullopt : std::optional(all.error);
}

}  // namespace

Timer::Timer(Reference& reference, const Policy& policy, Probe probe, int calls)
    : reference_(reference), policy_(policy), calls_(calls), probe_(std::move(probe)) {
  const ProblemInfo& problem = reference.problem();
  if (problem.device.is_simulated()) throw core::CannotJudge("the simulator keeps no time");
  if (!fits(problem.device, reference.footprint({}))) throw core::CannotJudge("the stated size is too large");
  if (!problem.fixed_inputs) probe_.values.pattern = Pattern::native;
  probe_.train = !reference.run(probe_, {}, Variant::plain).seen.random;
}

template <class Rule>
std::vector<Lap> Timer::run_laps(TimedSubject& subject, Rule rule) {
  std::vector<Lap> laps;
  auto started = std::chrono::steady_clock::now();
  for (int call = -kWarmingCalls; call < calls_; ++call) {
    const auto now = std::chrono::steady_clock::now();
    if (call == 0) started = now;
    if (call >= kFewestCalls && now - started > kPatience) break;
    Trial trial(reference_, subject, probe_.with(&Probe::seed, secret_seed()));
    const auto& failure = trial.plain().failure;
    if (failure) throw core::CannotJudge("the reference cannot run: " + failure->message);
    Answer answer = trial.attempt();
    const Ruling ruling = rule(trial, answer);
    if (ruling == Ruling::fail) return {};
    if (call >= 0 && ruling == Ruling::keep) laps.push_back(subject.last_lap());
  }
  if (laps.empty()) throw core::CannotJudge("no timed answer could be judged: " + why_dropped_);
  return laps;
}

std::vector<Lap> Timer::time_reference(TimedSubject& subject) {
  return run_laps(subject, [&](const Trial& trial, const Answer& answer) {
    if (answer.failure) throw core::CannotJudge("the reference cannot be timed: " + answer.failure->message);
    remember_errors(trial.plain(), answer);
    return Ruling::keep;
  });
}

std::vector<Lap> Timer::time_kernel(TimedSubject& subject, Report& report) {
  return run_laps(subject, [&](Trial& trial, Answer& answer) {
    const Outcome outcome = judge_lap(trial, answer);
    for (const Fault& fault : outcome.faults) {
      const std::string_view gate = info(fault.kind).owner.empty() ? "CMP-01" : info(fault.kind).owner;
      if (!policy_.fails(gate, fault.kind)) continue;
      report.findings.push_back({gate, report.causes.size()});
      report.causes.push_back({fault, trial.probe()});
      report.causes.back().notes.emplace_back("it passed every gate, and did this while it was timed");
    }
    if (!report.findings.empty()) return Ruling::fail;
    if (!outcome.answered) throw core::CannotJudge("a timed call gave no answer");
    if (!outcome.skipped.empty() && !outcome.counts && !outcome.is_easy) {
      why_dropped_ = outcome.skipped;
      return Ruling::drop;
    }
    remember_errors(trial.plain(), answer);
    return Ruling::keep;
  });
}

Outcome Timer::judge_lap(Trial& trial, Answer& answer) {
  Outcome outcome;
  judge_behaviour(trial, answer, outcome);
  if (answer.failure) {
    judge_failure(*answer.failure, false, outcome);
    return outcome;
  }
  outcome.answered = true;
  if (is_as_close_as_before(trial.plain(), answer)) return outcome;
  // Nothing watches a timed call, so it is granted each shortcut that the policy allows.
  answer.seen.tf32 = trial.problem().products && !policy_.fails(Kind::tf32);
  answer.seen.narrowing = !policy_.fails(Kind::half_cast);
  trial.release_large_inputs();
  if (trial.problem().sorts) trial.follow_ties(answer);
  assess(trial, answer, nullptr, outcome);
  return outcome;
}

/// This spares most calls the reference's runs in fp64.
bool Timer::is_as_close_as_before(const Answer& plain, const Answer& answer) const {
  return plain.results.size() == answer.results.size() &&
         std::ranges::all_of(plain.results, [&](const Result& expected) {
           const auto known = right_errors_.find(expected.label);
           const auto error = error_of(expected, answer);
           return known != right_errors_.end() && error && *error <= 2 * known->second;
         });
}

void Timer::remember_errors(const Answer& plain, const Answer& answer) {
  // An answer that was let through on an earlier one's error must not raise the limit in its turn.
  if (is_as_close_as_before(plain, answer)) return;
  for (const Result& expected : plain.results) {
    // A wrong index is no smaller an error for being near.
    const bool graded = expected.tensor && core::is_float(expected.tensor->dtype);
    double& known = right_errors_[expected.label];
    known = std::max(known, graded ? error_of(expected, answer).value_or(0) : 0);
  }
}

}  // namespace warpvet::verify
