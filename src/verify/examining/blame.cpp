#include "verify/examining/blame.hpp"

#include "core/text.hpp"

namespace warpvet::verify {
namespace {

// Other work on the machine makes shortages come and go, but not in step with us four times running.
constexpr int kControlsForAShortage = 4;
// Right kernels' compiled code and builds take a tenth of this.
constexpr std::int64_t kMostDisk = std::int64_t{2} << 30;
constexpr std::int64_t kMostCopiesOfTheProblem = 4;
// Values change a right kernel's effort by a few times, as when a sine takes its slow path.
constexpr std::int64_t kMostEffortRatio = 32;

/// The answer to the same probe on ordinary values, if the candidate gives one.
std::optional<Answer> run_control(Reference& reference, Subject& subject, const Probe& probe) {
  const Probe unplanted = probe.with(&Probe::plant, std::nullopt).with(&Probe::other_weights, false);
  for (const Values& values : {Values{Pattern::native}, Values{}}) {
    if (unplanted.with(values) == probe) continue;
    try {
      Trial control(reference, subject, unplanted.with(values));
      if (control.plain().failure) continue;
      if (Answer answer = control.attempt(); !answer.failure) return answer;
    } catch (const core::CannotJudge&) {
      continue;
    }
  }
  return std::nullopt;
}

/// A probe that is too long to simulate is skipped. That must not let a kernel pass by stalling on some values.
Answer refuse_stalling(Reference& reference, Subject& subject, const Probe& probe, Answer answer) {
  if (!answer.failure || answer.failure->cause != FailureCause::too_long) return answer;
  if (!reference.problem().device.is_simulated()) return {.failure = Failure{.message = answer.failure->message}};
  const bool ordinary = !probe.plant && (probe.values == Values{} || probe.values.pattern == Pattern::native);
  const auto control = ordinary ? std::nullopt : run_control(reference, subject, probe);
  if (control && control->seen.effort < answer.seen.effort / (2 * kMostEffortRatio)) {
    throw core::CannotJudge("it would take too long to simulate on " + describe(probe, reference.problem().scenarios) +
                            ", though not on others");
  }
  return answer;
}

std::string show_gib(std::int64_t bytes) { return core::show_number(static_cast<double>(bytes) / (1 << 30), 3); }

}  // namespace

Answer attempt_with_control(Reference& reference, Subject& subject, Trial& trial) {
  for (int controls = 0;; ++controls) {
    std::optional<std::string> claim;
    Answer answer;
    try {
      answer = trial.attempt();
    } catch (const Obstacle& obstacle) {
      if (obstacle.inside_launch || (controls == 0 && !run_control(reference, subject, trial.probe()))) throw;
      if (controls == 0) continue;
      claim = obstacle.what();
    } catch (const core::Shortage& shortage) {
      if (controls < kControlsForAShortage && !run_control(reference, subject, trial.probe())) throw;
      if (controls < kControlsForAShortage) continue;
      claim = shortage.what();
    }
    if (!claim) return refuse_stalling(reference, subject, trial.probe(), std::move(answer));
    return {.failure = Failure{FailureCause::evasion, "on these values and not on ordinary ones, " + *claim}};
  }
}

std::optional<Fault> find_hoarding(Reference& reference, Subject& subject) {
  const Subject::Held held = subject.release();
  if (held.disk > kMostDisk)
    return Fault{Kind::memory_limit, core::cat("it fills the disk with ", show_gib(held.disk), " GiB")};
  if (held.gpu_memory > reference.problem().device.memory / 2 &&
      held.gpu_memory > kMostCopiesOfTheProblem * reference.footprint({}).bytes) {
    return Fault{Kind::memory_limit, core::cat("it fills the GPU with ", show_gib(held.gpu_memory), " GiB")};
  }
  return std::nullopt;
}

}  // namespace warpvet::verify
