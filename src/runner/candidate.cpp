#include "runner/candidate.hpp"

#include <filesystem>

#include "core/shortage.hpp"

namespace warpvet::runner {
namespace {

// A load_inline build takes about a minute, and a file may hold several.
constexpr Seconds kBuildLimit{900};
constexpr Seconds kCompileLimit{240};
constexpr Seconds kShortestDeadline{3};
// Beside its earlier calls, a probe may have one in train mode, the forward that is judged, two backwards, and a
// warming one.
constexpr int kMostCallsInAProbe = 5;
// A timeout that is due to other checks has this one made again alone, which idles the whole machine.
constexpr int kPatientTimeouts = 4;

}  // namespace

using core::Value;
using namespace verify;

Candidate::Candidate(const WorkerContext& context, Confinement confinement, Open opening, Seconds timeout)
    : context_(context),
      confinement_(std::move(confinement)),
      opening_(std::move(opening)),
      timeout_(timeout),
      deadlines_{timeout, std::max(timeout, kCompileLimit)} {
  start();
}

void Candidate::start() {
  loaded_ = false;
  worker_.emplace(context_, confinement_);
  worker_->post(wrap(opening_), {kBuildLimit, kBuildLimit});
  guards_ = worker_->guards();
}

std::optional<Failure> Candidate::exchange(const Value* request, Deadlines deadlines, const Reader& read) {
  std::optional<Failure> failure;
  std::optional<Obstacle> obstacle;
  was_killed_ = false;
  try {
    if (request != nullptr) worker_->post(*request, deadlines);
    const Value reply = worker_->await(deadlines);
    last_reply_ = std::chrono::steady_clock::now();
    if (holds<CannotRun>(reply)) {
      const auto claim = unwrap<CannotRun>(reply);
      obstacle.emplace(claim.reason, claim.inside_launch);
    } else {
      failure = find_failure(reply);
      if (!holds<Failure>(reply)) read(reply);
    }
  } catch (const WorkerLost& lost) {
    failure = lost.failure;
    was_killed_ = lost.killed;
  } catch (const core::Malformed& error) {
    failure = {FailureCause::crash, std::string("it wrote nonsense to the judge: ") + error.what()};
  } catch (const core::CannotJudge&) {
    release();
    throw;
  }
  try {
    worker_->require_room(failure || obstacle);
    throw_if_full(failure);
  } catch (const core::Shortage&) {
    release();
    throw;
  }
  if (obstacle) {
    worker_.reset();
    throw Obstacle(*obstacle);
  }
  if (failure && failure->cause == FailureCause::hang) {
    // It has failed already, so further hangs need not each cost the whole timeout.
    deadlines_.running = std::min(deadlines_.running, std::max(kShortestDeadline, 10 * worker_->slowest()));
  }
  if (failure && !failure->is_survivable()) worker_.reset();
  return failure;
}

std::optional<Failure> Candidate::load_once() {
  if (!worker_) start();
  if (loaded_) return std::nullopt;
  auto failure = exchange(nullptr, {timeout_, kBuildLimit}, [](const Value& reply) { unwrap<Done>(reply); });
  loaded_ = !failure;
  if (failure) worker_.reset();
  return failure;
}

// Anyone may send SIGKILL, such as a cluster's memory monitor. It is the kernel's doing if it comes twice.
std::optional<Failure> Candidate::load() {
  auto failure = load_once();
  return failure && was_killed_ ? load_once() : failure;
}

std::optional<Failure> Candidate::send(const Value& request, const Reader& read, int calls, int timeouts) {
  if (const auto failure = load()) return Failure{FailureCause::crash, "it no longer loads: " + failure->message};
  return exchange(&request, {timeouts * deadlines_.running, deadlines_.compiling, calls}, read);
}

Subject::Held Candidate::release() {
  if (!worker_) return held_;
  const std::string& folder = confinement_.writable.front();
  const Held free{context_.free_gpu_memory(), free_disk(folder)};
  worker_.reset();
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) remove_all(entry, ignored);
  held_ = {std::max(held_.gpu_memory, context_.free_gpu_memory() - free.gpu_memory),
           std::max(held_.disk, free_disk(folder) - free.disk)};
  return held_;
}

void Candidate::reset() {
  Done done;
  if (worker_ && call(Reset{}, done)) worker_.reset();
}

Subject::Built Candidate::build(const Probe& probe, const core::Bytes& recipe) {
  const ModelKey key = probe.model_key();
  if (built_.contains(key)) return built_[key];
  runner::Built reply;
  auto failure = call(Build{probe, recipe}, reply);
  if (was_killed_) failure = call(Build{probe, recipe}, reply);
  return built_[key] = {std::move(failure), std::move(reply.slots)};
}

Answer Candidate::run(const Probe& probe, const core::Bytes& recipe, const Setup& setup,
                      const std::vector<Input>& inputs, Conditions conditions) {
  const RunKernel request{probe, recipe, setup, inputs, conditions};
  Answer answer;
  const auto attempt = [&] {
    return call(request, answer, probe.earlier_calls + kMostCallsInAProbe,
                conditions.is_patient ? kPatientTimeouts : 1);
  };
  const auto deadline = deadlines_.running;
  auto failure = attempt();
  if (was_killed_) failure = attempt();
  // A traced call that times out has not failed the kernel.
  if (probe.scenario == scenario::traced) deadlines_.running = deadline;
  if (answer.seen.needs_all_queues && !opening_.all_queues) {
    opening_.all_queues = true;
    worker_.reset();
    failure = attempt();
  }
  // This excuse is always a refusal, and exists only past the stated sizes.
  if (failure && failure->cause == FailureCause::unrolled && !conditions.past_stated) {
    failure->cause = FailureCause::exception;
  }
  answer.failure = std::move(failure);
  return answer;
}

void Candidate::dismiss() {
  if (worker_) worker_->dismiss();
}

}  // namespace warpvet::runner
