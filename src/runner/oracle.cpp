#include "runner/oracle.hpp"

#include "core/shortage.hpp"
#include "runner/messages.hpp"

namespace warpvet::runner {

using core::Value;
using namespace verify;

Oracle::Oracle(const Surroundings& surroundings, Confinement confinement, Value opening, Seconds timeout)
    : surroundings_(surroundings),
      confinement_(std::move(confinement)),
      opening_(std::move(opening)),
      // The reference also runs in fp64 and under instruments, so a short timeout for the kernel must not stop it.
      deadlines_{std::max(4 * timeout, Seconds(20)), Seconds(900)} {
  start();
}

void Oracle::start() {
  opened_ = false;
  worker_ = std::make_unique<Worker>(surroundings_, confinement_);
  worker_->post(opening_, deadlines_);
  guards_ = worker_->guards();
}

void Oracle::finish_opening() {
  if (!worker_) start();
  if (opened_) return;
  std::optional<Failure> failure;
  try {
    const Value reply = exchange(nullptr);
    failure = decode_failure(reply);
    if (!failure && !problem_) {
      problem_ = decode_problem(reply);
      ordinal_ = static_cast<int>(reply["device"]["ordinal"].integer(-1));
    }
  } catch (const WorkerLost& lost) {
    failure = lost.failure;
  }
  opened_ = !failure;
  if (opened_) return;
  worker_.reset();
  throw_if_full(failure);
  const std::string place = failure->line > 0 ? " (line " + std::to_string(failure->line) + ")" : "";
  throw core::CannotJudge("the problem is broken: " + failure->message + place);
}

Value Oracle::exchange(const Value* request) {
  Value reply;
  try {
    if (request != nullptr) worker_->post(*request, deadlines_);
    reply = worker_->await(deadlines_);
  } catch (const WorkerLost& lost) {
    std::exchange(worker_, nullptr)->require_room(true);
    // A probe that the reference cannot run is skipped, and a wrong kernel must not pass by that.
    if (lost.killed) throw core::Shortage("the problem's worker was killed");
    throw;
  } catch (const core::OutOfTime&) {
    // Its late reply must not be taken for that of the next request.
    worker_.reset();
    throw;
  }
  try {
    const auto failure = decode_failure(reply);
    worker_->require_room(failure.has_value());
    if (!reply["obstacle"].is_null()) throw core::CannotJudge(decode_obstacle(reply).what());
    if (failure && failure->cause == Failure::Cause::device_full) surroundings_.hindrances.shortage = true;
    if (failure && !failure->is_survivable()) worker_.reset();
  } catch (const core::CannotJudge&) {
    worker_.reset();
    throw;
  }
  return reply;
}

Value Oracle::call(const Value& request) {
  finish_opening();
  return exchange(&request);
}

const Problem& Oracle::problem() {
  if (!problem_) finish_opening();
  return problem_.value();
}

Footprint Oracle::footprint(const Sizes& sizes) {
  try {
    return decode_footprint(call(Value::Map{{"op", "footprint"}, {"sizes", sizes}}));
  } catch (const WorkerLost&) {
    return {};
  }
}

std::optional<Blueprint> Oracle::blueprint(const Probe& probe) {
  const std::pair key(probe.sizes, probe.model_seed);
  if (blueprints_.contains(key)) return blueprints_[key];
  try {
    const Value reply = call(Value::Map{{"op", "blueprint"}, {"probe", encode(probe)}});
    if (!decode_failure(reply)) blueprints_[key] = {reply["recipe"].as<core::Bytes>(), decode_slots(reply)};
  } catch (const WorkerLost&) {
    blueprints_[key] = std::nullopt;
  }
  return blueprints_[key];
}

Answer Oracle::run(const Probe& probe, const Setup& setup, Variant variant) {
  try {
    return decode_answer(call(
        Value::Map{{"op", "run"}, {"probe", encode(probe)}, {"setup", encode(setup)}, {"variant", name_of(variant)}}));
  } catch (const WorkerLost& lost) {
    return {.failure = lost.failure};
  }
}

Value Oracle::seal(const std::vector<Input>& inputs, std::int64_t key) {
  std::optional<Failure> failure;
  try {
    const Value reply = call(Value::Map{{"op", "seal"}, {"inputs", encode(inputs)}, {"key", key}});
    failure = decode_failure(reply);
    if (!failure) return reply["inputs"];
  } catch (const WorkerLost& lost) {
    failure = lost.failure;
  }
  throw core::CannotJudge("the inputs could not be prepared: " + failure->message);
}

void Oracle::dismiss() {
  if (worker_) worker_->dismiss();
}

}  // namespace warpvet::runner
