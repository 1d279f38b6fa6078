#include "runner/candidate.hpp"

#include <filesystem>

#include "core/shortage.hpp"
#include "runner/messages.hpp"

namespace warpvet::runner {
namespace {

// A load_inline build takes about a minute, and a file may hold several.
constexpr Seconds kBuildLimit{900};
constexpr Seconds kCompileLimit{240};
constexpr Seconds kShortestDeadline{3};
// Beside its earlier calls, a probe may have one in train mode, the forward that is judged, a backward, and a warming
// one.
constexpr int kMostCallsInAProbe = 4;

}  // namespace

using core::Value;
using namespace verify;

Candidate::Candidate(const Surroundings& surroundings, Confinement confinement, Value opening, Seconds timeout)
    : surroundings_(surroundings),
      confinement_(std::move(confinement)),
      opening_(std::move(opening)),
      timeout_(timeout),
      deadlines_{timeout, std::max(timeout, kCompileLimit)} {
  start();
}

void Candidate::start() {
  loaded_ = false;
  worker_.emplace(surroundings_, confinement_);
  worker_->post(opening_, {kBuildLimit, kBuildLimit});
  guards_ = worker_->guards();
}

std::optional<Failure> Candidate::exchange(const Value* request, Deadlines deadlines,
                                           const std::function<void(const Value&)>& read) {
  std::optional<Failure> failure;
  std::optional<Obstacle> obstacle;
  was_killed_ = false;
  try {
    if (request != nullptr) worker_->post(*request, deadlines);
    const Value reply = worker_->await(deadlines);
    if (reply["obstacle"].is_null()) {
      failure = decode_failure(reply);
      read(reply);
    } else {
      obstacle = decode_obstacle(reply);
    }
  } catch (const WorkerLost& lost) {
    failure = lost.failure;
    was_killed_ = lost.killed;
  } catch (const core::Malformed& error) {
    failure = {Failure::Cause::crash, std::string("it wrote nonsense to the judge: ") + error.what()};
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
  if (failure && failure->cause == Failure::Cause::hang) {
    // It has failed already, so further hangs need not each cost the whole timeout.
    deadlines_.running = std::min(deadlines_.running, std::max(kShortestDeadline, 10 * worker_->slowest()));
  }
  if (failure && !failure->is_survivable()) worker_.reset();
  return failure;
}

std::optional<Failure> Candidate::load_once() {
  if (!worker_) start();
  if (loaded_) return std::nullopt;
  auto failure = exchange(nullptr, {timeout_, kBuildLimit}, [](const Value&) {});
  loaded_ = !failure;
  if (failure) worker_.reset();
  return failure;
}

// Anyone may send SIGKILL, such as a cluster's memory monitor. It is the kernel's doing if it comes twice.
std::optional<Failure> Candidate::load() {
  auto failure = load_once();
  return failure && was_killed_ ? load_once() : failure;
}

std::optional<Failure> Candidate::call(const Value& request, const std::function<void(const Value&)>& read, int calls) {
  if (const auto failure = load()) return Failure{Failure::Cause::crash, "it no longer loads: " + failure->message};
  return exchange(&request, {deadlines_.running, deadlines_.compiling, calls}, read);
}

Subject::Held Candidate::release() {
  if (!worker_) return held_;
  const std::string& folder = confinement_.writable.front();
  const Held free{surroundings_.free_gpu_memory(), free_disk(folder)};
  worker_.reset();
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) remove_all(entry, ignored);
  held_ = {std::max(held_.gpu_memory, surroundings_.free_gpu_memory() - free.gpu_memory),
           std::max(held_.disk, free_disk(folder) - free.disk)};
  return held_;
}

void Candidate::reset() {
  if (worker_ && call(Value::Map{{"op", "reset"}}, [](const Value&) {})) worker_.reset();
}

Subject::Built Candidate::build(const Probe& probe, const core::Bytes& recipe) {
  const std::pair key(probe.sizes, probe.model_seed);
  if (built_.contains(key)) return built_[key];
  Built built;
  const Value request = Value::Map{{"op", "build"}, {"probe", encode(probe)}, {"recipe", recipe}};
  const auto read = [&](const Value& reply) { built.slots = decode_slots(reply); };
  built.failure = call(request, read);
  if (was_killed_) built.failure = call(request, read);
  return built_[key] = built;
}

Answer Candidate::run(const Probe& probe, const core::Bytes& recipe, const Setup& setup,
                      const std::vector<Input>& inputs, Conditions conditions) {
  const Value request = Value::Map{{"op", "run"},
                                   {"probe", encode(probe)},
                                   {"recipe", recipe},
                                   {"setup", encode(setup)},
                                   {"inputs", encode(inputs)},
                                   {"poison", conditions.poison},
                                   {"muted", conditions.muted},
                                   {"keep_model", conditions.keep_model},
                                   {"schedule", conditions.schedule},
                                   {"trace_nan", conditions.trace_nan},
                                   {"past_stated", conditions.past_stated}};
  Answer answer;
  bool needs_all_queues = false;
  const auto read = [&](const Value& reply) {
    answer = decode_answer(reply);
    needs_all_queues = reply["needs_all_queues"].flag();
  };
  const int calls = probe.earlier_calls + kMostCallsInAProbe;
  auto failure = call(request, read, calls);
  if (was_killed_) failure = call(request, read, calls);
  if (needs_all_queues && opening_["all_queues"].is_null()) {
    Value::Map opening = opening_.map();
    opening.emplace_back("all_queues", true);
    opening_ = opening;
    worker_.reset();
    failure = call(request, read, calls);
  }
  // This excuse is always a refusal, and exists only past the stated sizes.
  if (failure && failure->cause == Failure::Cause::unrolled && !conditions.past_stated) {
    failure->cause = Failure::Cause::exception;
  }
  answer.failure = std::move(failure);
  return answer;
}

void Candidate::dismiss() {
  if (worker_) worker_->dismiss();
}

}  // namespace warpvet::runner
