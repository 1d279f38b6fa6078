#include "runner/oracle.hpp"

#include "core/shortage.hpp"
#include "runner/protocol/codec.hpp"

namespace warpvet::runner {

using core::Value;
using namespace verify;

namespace {

std::string identity_of(const Oracle::Recipe& recipe) {
  return encode_value(Value::List{core::encode(recipe.confinement), core::encode(recipe.opening)}).bytes;
}

bool shows_state(const Value& reply) {
  return holds<Answer>(reply) && reply.map().front().second["seen"]["is_stateful"].flag();
}

}  // namespace

Oracle::Oracle(const WorkerContext& context, Recipe recipe, Seconds timeout, SharedProblems& problems, bool is_shared)
    : context_(context),
      recipe_(std::move(recipe)),
      // The reference also runs in fp64 and under instruments, so a short timeout for the kernel must not stop it.
      deadlines_{std::max(4 * timeout, Seconds(20)), Seconds(900)},
      shared_(problems, is_shared ? std::optional(identity_of(recipe_)) : std::nullopt) {
  if (!shared_.is_first()) return;
  worker_ = shared_->workers.borrow(context_.check_interrupt);
  try {
    if (!worker_) start();
  } catch (...) {
    shared_->workers.give_back(nullptr);
    throw;
  }
  give_back();
}

void Oracle::start() {
  auto worker = std::make_unique<OracleWorker>(context_, recipe_.confinement, recipe_.parent);
  worker->process().post(wrap(recipe_.opening), deadlines_);
  guards_ = worker->process().guards();
  worker_ = std::move(worker);
}

void Oracle::give_back() { shared_->workers.give_back(is_stateful_ ? nullptr : std::move(worker_)); }

Value Oracle::with_worker(const std::function<Value()>& work) {
  const bool borrows = !is_stateful_;
  if (borrows) worker_ = shared_->workers.borrow(context_.check_interrupt);
  if (worker_) worker_->process().hand_to(context_);
  Value reply;
  try {
    finish_opening();
    reply = work();
  } catch (...) {
    // Its late reply must not be taken for that of the next request.
    worker_.reset();
    if (borrows) give_back();
    throw;
  }
  if (borrows) give_back();
  return reply;
}

void Oracle::finish_opening() {
  if (!worker_) start();
  if (worker_->is_open()) return;
  std::optional<Failure> failure;
  try {
    Value reply = exchange(nullptr);
    failure = find_failure(reply);
    if (!failure) return void(worker_->description = std::move(reply));
  } catch (const WorkerLost& lost) {
    failure = lost.failure;
  }
  throw_if_full(failure);
  const SourceLine& line = failure->line;
  const std::string file = line.file.empty() ? "" : " of " + line.file;
  const std::string place = line.number > 0 ? " (line " + std::to_string(line.number) + file + ")" : "";
  throw core::CannotJudge("the problem is broken: " + failure->message + place);
}

Value Oracle::exchange(const Value* request) {
  Value reply;
  try {
    if (request != nullptr) worker_->process().post(*request, deadlines_);
    reply = worker_->process().await(deadlines_);
  } catch (const WorkerLost& lost) {
    std::exchange(worker_, nullptr)->process().require_room(true);
    // A probe that the reference cannot run is skipped, and a wrong kernel must not pass by that.
    if (lost.killed) throw core::Shortage("the problem's worker was killed");
    throw;
  }
  if (holds<BadContract>(reply)) throw core::UsageError(unwrap<BadContract>(reply).reason);
  const auto failure = find_failure(reply);
  worker_->process().require_room(failure.has_value());
  if (holds<CannotRun>(reply)) throw core::CannotJudge(unwrap<CannotRun>(reply).reason);
  if (failure && failure->cause == FailureCause::device_full) context_.hindrances.shortage = true;
  if (failure && !failure->is_survivable()) worker_.reset();
  is_stateful_ = is_stateful_ || shows_state(reply);
  return reply;
}

Value Oracle::call(const Value& request) {
  problem();
  const auto ask = [&] { return with_worker([&] { return exchange(&request); }); };
  if (is_stateful_) return ask();
  const auto work_out = [&](bool& may_keep) {
    Value reply = ask();
    // A failure may be the machine's doing.
    may_keep = !is_stateful_ && !find_failure(reply);
    return reply;
  };
  return shared_->replies.reply_to(request, work_out, context_.check_interrupt);
}

const ProblemInfo& Oracle::problem() {
  if (problem_) return *problem_;
  const auto describe = [&](bool& /*may_keep*/) { return with_worker([&] { return worker_->description; }); };
  return problem_.emplace(unwrap<ProblemInfo>(shared_->replies.reply_to({}, describe, context_.check_interrupt)));
}

Probe Oracle::essence_of(Probe probe) {
  probe.config = probe.earlier_calls = 0;
  probe.copies_weights = false;
  return problem().scenario(probe.scenario).concerns_reference ? probe : probe.under(scenario::ordinary);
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
    const Value reply = call(wrap(Describe{essence_of(probe)}));
    if (!find_failure(reply)) blueprints_[key] = unwrap<Blueprint>(reply);
  } catch (const WorkerLost&) {
    blueprints_[key] = std::nullopt;
  }
  return blueprints_[key];
}

Answer Oracle::run(const Probe& probe, const Setup& setup, Variant variant) {
  try {
    std::set<std::string>& updated = updated_[probe.train || probe.scenario == scenario::after_training];
    const Value reply = call(wrap(RunReference{essence_of(probe), setup, variant, {updated.begin(), updated.end()}}));
    if (holds<Failure>(reply)) return {.failure = find_failure(reply)};
    auto answer = unwrap<Answer>(reply);
    updated.insert(answer.seen.updated_slots.begin(), answer.seen.updated_slots.end());
    return answer;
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
  return unwrap<Weights>(require(wrap(ReadWeights{essence_of(probe), slots}), "the weights could not be read")).tensors;
}

std::vector<SealedInput> Oracle::seal(const std::vector<Input>& inputs, std::int64_t key) {
  return unwrap<Sealed>(require(wrap(Seal{inputs, key}), "the inputs could not be prepared")).inputs;
}

void Oracle::dismiss() {
  if (worker_) worker_->process().dismiss();
  shared_.leave();
}

}  // namespace warpvet::runner
