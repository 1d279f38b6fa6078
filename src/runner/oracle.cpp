#include "runner/oracle.hpp"

#include "core/shortage.hpp"

namespace warpvet::runner {

using core::Value;
using namespace verify;

Oracle::Oracle(const WorkerContext& context, Confinement confinement, Open opening, Seconds timeout)
    : context_(context),
      confinement_(std::move(confinement)),
      opening_(std::move(opening)),
      // The reference also runs in fp64 and under instruments, so a short timeout for the kernel must not stop it.
      deadlines_{std::max(4 * timeout, Seconds(20)), Seconds(900)} {
  start();
}

void Oracle::start() {
  opened_ = false;
  worker_ = std::make_unique<Worker>(context_, confinement_);
  worker_->post(wrap(opening_), deadlines_);
  guards_ = worker_->guards();
}

void Oracle::finish_opening() {
  if (!worker_) start();
  if (opened_) return;
  std::optional<Failure> failure;
  try {
    const Value reply = exchange(nullptr);
    failure = find_failure(reply);
    if (!failure && !problem_) problem_ = unwrap<ProblemInfo>(reply);
  } catch (const WorkerLost& lost) {
    failure = lost.failure;
  }
  opened_ = !failure;
  if (opened_) return;
  worker_.reset();
  throw_if_full(failure);
  const SourceLine& line = failure->line;
  const std::string file = line.file.empty() ? "" : " of " + line.file;
  const std::string place = line.number > 0 ? " (line " + std::to_string(line.number) + file + ")" : "";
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
  if (holds<BadContract>(reply)) throw core::UsageError(unwrap<BadContract>(reply).reason);
  try {
    const auto failure = find_failure(reply);
    worker_->require_room(failure.has_value());
    if (holds<CannotRun>(reply)) throw core::CannotJudge(unwrap<CannotRun>(reply).reason);
    if (failure && failure->cause == FailureCause::device_full) context_.hindrances.shortage = true;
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

const ProblemInfo& Oracle::problem() {
  if (!problem_) finish_opening();
  return problem_.value();
}

Footprint Oracle::footprint(const Sizes& sizes) {
  try {
    const Value reply = call(wrap(Measure{sizes}));
    return holds<Failure>(reply) ? Footprint{} : unwrap<Footprint>(reply);
  } catch (const WorkerLost&) {
    return {};
  }
}

std::optional<Blueprint> Oracle::blueprint(const Probe& probe) {
  const ModelKey key = probe.model_key();
  if (blueprints_.contains(key)) return blueprints_[key];
  try {
    const Value reply = call(wrap(Describe{probe}));
    if (!find_failure(reply)) blueprints_[key] = unwrap<Blueprint>(reply);
  } catch (const WorkerLost&) {
    blueprints_[key] = std::nullopt;
  }
  return blueprints_[key];
}

Answer Oracle::run(const Probe& probe, const Setup& setup, Variant variant) {
  try {
    const Value reply = call(wrap(RunReference{probe, setup, variant}));
    return holds<Failure>(reply) ? Answer{.failure = find_failure(reply)} : unwrap<Answer>(reply);
  } catch (const WorkerLost& lost) {
    return {.failure = lost.failure};
  }
}

EdgeCases Oracle::edge_cases(const Probe& probe) {
  return unwrap<EdgeCases>(require(wrap(FindEdgeCases{probe}), "the reference's inputs could not be followed"));
}

Value Oracle::require(const Value& request, const std::string& trouble) {
  std::optional<Failure> failure;
  try {
    Value reply = call(request);
    failure = find_failure(reply);
    if (!failure) return reply;
  } catch (const WorkerLost& lost) {
    failure = lost.failure;
  }
  throw_if_full(failure);
  throw core::CannotJudge(trouble + ": " + failure->message);
}

std::vector<Input> Oracle::weights(const Probe& probe, const std::vector<int>& slots) {
  return unwrap<Weights>(require(wrap(ReadWeights{probe, slots}), "the weights could not be read")).tensors;
}

std::vector<SealedInput> Oracle::seal(const std::vector<Input>& inputs, std::int64_t key) {
  return unwrap<Sealed>(require(wrap(Seal{inputs, key}), "the inputs could not be prepared")).inputs;
}

void Oracle::dismiss() {
  if (worker_) worker_->dismiss();
}

}  // namespace warpvet::runner
