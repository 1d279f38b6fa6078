#include "runner/stopwatch.hpp"

#include <random>

#include "runner/messages.hpp"
#include "verify/compare.hpp"

namespace warpvet::runner {
namespace {

using core::Value;
using namespace verify;

Probe without_secret(const Probe& probe) { return probe.with(&Probe::seed, 0); }

bool keeps_its_word(const Answer& answer, const Value& promised) {
  return std::ranges::all_of(answer.results, [&](const Result& result) {
    if (!result.tensor || !result.label.starts_with("out")) return true;
    const auto* held = std::get_if<std::int64_t>(&promised[result.label].held());
    return held != nullptr && static_cast<std::uint64_t>(*held) == fingerprint(*result.tensor);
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
  auto failure = worker_.call(Value::Map{{"op", "stage"},
                                         {"probe", encode(without_secret(probe))},
                                         {"recipe", recipe},
                                         {"setup", encode(setup)},
                                         {"inputs", oracle_.seal(inputs, key)}},
                              [](const Value&) {});
  if (failure) return {.failure = failure};

  Lap lap;
  Value promised;
  const Value go = Value::Map{{"op", "go"}, {"key", key}, {"warming", calls_++ < kWarmingCalls}};
  const auto started = std::chrono::steady_clock::now();
  failure = worker_.call(go, [&](const Value& reply) {
    lap = {reply["seconds"].number(), Seconds(std::chrono::steady_clock::now() - started).count()};
    promised = reply["fingerprints"].map();
  });
  if (failure) return {.failure = failure};

  Answer answer;
  failure = worker_.call(Value::Map{{"op", "collect"}}, [&](const Value& reply) { answer = decode_answer(reply); });
  answer.failure = failure;
  answer.lap = lap;
  if (!keeps_its_word(answer, promised)) answer.seen.late_work = "the output changes after the clock has stopped";
  return answer;
}

Value Stopwatch::profile() {
  Value::Map counts;
  const auto failure = worker_.call(Value::Map{{"op", "profile"}}, [&](const Value& reply) {
    if (reply["kernels"].is_null()) return;
    for (const char* name : {"kernels", "own_kernels", "nanoseconds", "own_nanoseconds"}) {
      counts.emplace_back(name, reply[name].integer());
    }
  });
  return failure || counts.empty() ? Value() : Value(counts);
}

}  // namespace warpvet::runner
