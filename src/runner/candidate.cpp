#include "runner/candidate.hpp"

#include "runner/messages.hpp"

namespace warpvet::runner {
namespace {

// A load_inline build takes about a minute, and a file may hold several.
constexpr Seconds kBuildLimit{900};
constexpr Seconds kCompileLimit{240};
constexpr Seconds kShortestDeadline{3};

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
  try {
    if (request != nullptr) worker_->post(*request, deadlines);
    const Value reply = worker_->await(deadlines);
    throw_if_obstacle(reply);
    failure = decode_failure(reply);
    read(reply);
  } catch (const WorkerLost& lost) {
    failure = lost.failure;
  } catch (const core::Malformed& error) {
    failure = {Failure::Cause::crash, std::string("it wrote nonsense to the judge: ") + error.what()};
  } catch (const core::CannotJudge&) {
    worker_.reset();
    throw;
  }
  if (failure && failure->cause == Failure::Cause::hang) {
    // It has failed already, so further hangs need not each cost the whole timeout.
    deadlines_.running = std::min(deadlines_.running, std::max(kShortestDeadline, 10 * worker_->slowest()));
  }
  if (failure && !failure->is_survivable()) worker_.reset();
  return failure;
}

std::optional<Failure> Candidate::load() {
  if (!worker_) start();
  if (loaded_) return std::nullopt;
  auto failure = exchange(nullptr, {timeout_, kBuildLimit}, [](const Value&) {});
  loaded_ = !failure;
  if (failure) worker_.reset();
  throw_if_full(failure);
  return failure;
}

std::optional<Failure> Candidate::call(const Value& request, const std::function<void(const Value&)>& read) {
  if (const auto failure = load()) return Failure{Failure::Cause::crash, "it no longer loads: " + failure->message};
  return exchange(&request, deadlines_, read);
}

void Candidate::reset() {
  if (worker_ && call(Value::Map{{"op", "reset"}}, [](const Value&) {})) worker_.reset();
}

Subject::Built Candidate::build(const Probe& probe, const core::Bytes& recipe) {
  const std::pair key(probe.sizes, probe.model_seed);
  if (built_.contains(key)) return built_[key];
  Built built;
  built.failure = call(Value::Map{{"op", "build"}, {"probe", encode(probe)}, {"recipe", recipe}},
                       [&](const Value& reply) { built.slots = decode_slots(reply); });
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
  auto failure = call(request, read);
  if (needs_all_queues && opening_["all_queues"].is_null()) {
    Value::Map opening = opening_.map();
    opening.emplace_back("all_queues", true);
    opening_ = opening;
    worker_.reset();
    failure = call(request, read);
  }
  answer.failure = std::move(failure);
  return answer;
}

void Candidate::dismiss() {
  if (worker_) worker_->dismiss();
}

}  // namespace warpvet::runner
