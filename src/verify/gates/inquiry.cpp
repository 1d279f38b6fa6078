#include "verify/gates/inquiry.hpp"

#include "verify/model/gate.hpp"

namespace warpvet::verify {
namespace {

// Each costs a new process, and a hang a whole deadline too. The gate has failed by then.
constexpr int kMostLostProcesses = 2;
// A wrong value costs every run of the reference, and more of them say nothing new.
constexpr int kMostWrongValues = 3;
constexpr std::int64_t kLightEffort = 1 << 17;
constexpr int kMostConfigs = 32;
constexpr std::size_t kMostLongSums = 3;

}  // namespace

Probe Inquiry::ragged() {
  const Probe probe = base().at(shapes().primes());
  return peek(probe).sound() ? probe : base();
}

std::optional<Probe> Inquiry::stated() const {
  const std::optional<Sizes> sizes = shapes().largest();
  return sizes ? std::optional(base().at(*sizes)) : std::nullopt;
}

std::optional<Probe> Inquiry::stated_path() {
  const auto probe = stated();
  return probe && probe->sizes != base().sizes && peek(probe->with(Values{Pattern::native})).sound() ? probe
                                                                                                     : std::nullopt;
}

std::vector<Probe> Inquiry::long_sums() const {
  std::vector<Probe> probes;
  for (const Shapes::Axis& axis : shapes().axes()) {
    if (probes.size() < kMostLongSums && shapes().is_summed(axis)) probes.push_back(base().at(shapes().longer(axis)));
  }
  return probes;
}

bool Inquiry::reaches_more(const Probe& probe) {
  const Observations& usual = peek(base()).seen;
  const Outcome& outcome = peek(probe);
  const auto is_new = [&](const CompiledKernel& kernel) {
    return std::ranges::count(usual.kernels, kernel.name, &CompiledKernel::name) == 0;
  };
  const bool other_tuner = outcome.seen.configs > 1 && outcome.seen.chosen_config != usual.chosen_config;
  return outcome.answered && (other_tuner || std::ranges::any_of(outcome.seen.kernels, is_new));
}

std::optional<Probe> Inquiry::other_mode() {
  const Probe probe = base().with(&Probe::train, !base().train);
  return reaches_more(probe) ? std::optional(probe) : std::nullopt;
}

std::optional<Probe> Inquiry::stated_kernels() {
  const auto probe = stated_path();
  return probe && reaches_more(probe->with(Values{Pattern::native})) ? probe : std::nullopt;
}

std::vector<Probe> Inquiry::other_configs(const Probe& probe) {
  std::vector<Probe> probes;
  const int count = std::min(peek(probe).seen.configs, kMostConfigs);
  for (int config = 1; config < count; ++config) probes.push_back(probe.with(&Probe::config, config));
  return probes;
}

std::vector<Probe> Inquiry::each_config(const Probe& probe) {
  std::vector<Probe> probes = other_configs(probe);
  probes.insert(probes.begin(), probe);
  return probes;
}

Probe Inquiry::warmed() {
  Probe probe = base();
  // It is the number of calls that matters, so the simulator is spared their size.
  if (const Probe small = base().at(shapes().smallest()); peek(base()).seen.effort > kLightEffort &&
                                                          peek(small).sound() && peek(small).counts &&
                                                          peek(small).seen.launches > 0) {
    probe = small;
  }
  const Footprint& footprint = shapes().footprint(probe.sizes);
  const bool quick = problem().operations <= 30 && footprint.largest + footprint.weights <= 1 << 20 &&
                     peek(probe).seen.effort <= kLightEffort;
  return probe.with(&Probe::earlier_calls, quick ? 128 : 24);
}

const Outcome& Inquiry::judge(const Probe& probe) { return ask(probe, gate_, false); }

const Outcome& Inquiry::observe(const Probe& probe) {
  const bool usual = probe.sizes == base().sizes || probe.sizes.empty();
  // What goes wrong only under this gate's own scenario is this gate's.
  const bool special = probe.scenario != scenario::ordinary && peek(probe.under(scenario::ordinary)).sound();
  return ask(probe, special ? gate_ : usual ? "CMP-01" : "CMP-03", true);
}

const Outcome& Inquiry::peek(const Probe& probe) { return context_.examiner.examine(probe); }

const Outcome& Inquiry::ask(const Probe& probe, std::string_view filed_under, bool any_answer_counts) {
  static const Outcome not_asked;
  if (lost_processes_ >= kMostLostProcesses || wrong_values_ >= kMostWrongValues ||
      (context_.fail_fast && context_.report.fails(context_.policy))) {
    return not_asked;
  }
  const Outcome& outcome = peek(probe);
  if (outcome.ended_process) lost_processes_ += outcome.has(Kind::hang) ? kMostLostProcesses : 1;
  const bool wrong = outcome.has(Kind::wrong_value) && context_.policy.fails(Kind::wrong_value);
  if (wrong && !gate_named(gate_).tolerance_free) ++wrong_values_;
  if (outcome.answered && probe.sizes.empty()) context_.report.stated_size_run = true;

  GateRecord& record = context_.report.gates[gate_];
  if (outcome.counts || (any_answer_counts && outcome.answered && probe.scenario != scenario::repeats)) {
    ++record.probes;
    record.largest_multiple = std::max(record.largest_multiple, outcome.multiple);
  } else {
    ++record.skipped_probes;
    skip(outcome.skipped.empty() ? "the kernel gave no answer" : outcome.skipped);
  }
  context_.ledger.file(gate_, filed_under, probe, outcome, base());
  return outcome;
}

void Inquiry::skip(const std::string& reason) {
  std::string& kept = context_.report.gates[gate_].skip_reason;
  if (kept.empty()) kept = reason;
}

bool Inquiry::needs_gpu() {
  if (!problem().device.runs_kernels()) skip("it needs a GPU kernel, and the device is the CPU");
  return problem().device.runs_kernels();
}

}  // namespace warpvet::verify
