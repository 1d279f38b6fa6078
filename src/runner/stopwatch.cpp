#include "runner/stopwatch.hpp"

#include <random>

#include "verify/numerics/compare.hpp"

namespace warpvet::runner {
namespace {

using namespace verify;

Probe without_secret(const Probe& probe) { return probe.with(&Probe::seed, 0); }

bool keeps_its_word(const Answer& answer, const std::map<std::string, std::int64_t>& promised) {
  return std::ranges::all_of(answer.results, [&](const Result& result) {
    if (!result.tensor || !result.label.starts_with("out")) return true;
    return promised.contains(result.label) &&
           static_cast<std::uint64_t>(promised.at(result.label)) == fingerprint(*result.tensor);
  });
}

}  // namespace

Subject::Built Stopwatch::build(const Probe& probe, const core::Bytes& recipe) {
  return worker_.build(without_secret(probe), recipe);
}

Answer Stopwatch::run(const Probe& probe, const core::Bytes& recipe, const Setup& setup,
                      const std::vector<Input>& inputs, Conditions /*conditions*/) {
  std::random_device entropy;
  const auto key = std::uniform_int_distribution<std::int64_t>()(entropy);
  Done done;
  auto failure = worker_.call(Stage{without_secret(probe), recipe, setup, oracle_.seal(inputs, key)}, done);
  if (failure) return {.failure = failure};

  Finished finished;
  const auto started = std::chrono::steady_clock::now();
  failure = worker_.call(Go{key, calls_++ < kWarmingCalls}, finished);
  if (failure) return {.failure = failure};
  lap_ = {finished.seconds, Seconds(worker_.last_reply() - started).count()};

  Answer answer;
  answer.failure = worker_.call(Collect{}, answer);
  if (!keeps_its_word(answer, finished.fingerprints)) {
    answer.seen.late_work = "the output changes after the clock has stopped";
  }
  return answer;
}

std::optional<Coverage> Stopwatch::profile() {
  Coverage coverage;
  return worker_.call(Profile{}, coverage) ? std::nullopt : std::optional(coverage);
}

}  // namespace warpvet::runner
