#include "verify/gates/inquiry.hpp"

#include "core/text.hpp"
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

const Outcome& not_asked() {
  static const Outcome none;
  return none;
}

bool is_too_slow(const Outcome& outcome) {
  return outcome.too_long || outcome.has(Kind::hang) || outcome.has(Kind::memory_limit);
}

}  // namespace

Probe Inquiry::ragged() {
  if (context_.level == Level::stated) return base();
  Probe probe = base().at(shapes().primes());
  if (runs_own_code(probe)) return probe;
  // It refuses small sizes, or leaves them to PyTorch.
  Probe near = base();
  for (const Shapes::Axis& axis : shapes().axes()) {
    const Sizes sizes = Shapes::set(near.sizes, axis, Shapes::round_up(axis, Shapes::get(near.sizes, axis) + 1));
    if (shapes().footprint(sizes).valid && shapes().affordable(sizes) && runs_own_code(near.at(sizes)))
      near.sizes = sizes;
  }
  return near;
}

const Sizes& Inquiry::least_sizes() {
  return runs_own_code(base().at(shapes().smallest())) ? shapes().smallest() : base().sizes;
}

bool Inquiry::runs_own_code(const Probe& probe) {
  const Outcome& outcome = peek(probe);
  return outcome.sound() && (outcome.seen.launches > 0 || peek(base()).seen.launches == 0);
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
  if (context_.level == Level::stated) return probes;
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

std::optional<Probe> Inquiry::eval_kernels() { return base().train ? other_mode() : std::nullopt; }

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

std::optional<Probe> Inquiry::backward() {
  const Probe probe = base().under(scenario::gradients);
  return peek(probe).answered && !peek(probe).seen.no_backward ? std::optional(probe) : std::nullopt;
}

std::vector<Probe> Inquiry::integer_cases() {
  std::vector<Probe> probes;
  if (context_.level == Level::stated) return probes;
  for (const IntegerChange& change : context_.examiner.edge_cases(base()).integers)
    probes.push_back(base().with(&Probe::integers, change));
  return probes;
}

std::vector<Probe> Inquiry::argument_cases() {
  std::vector<Probe> probes;
  if (context_.level == Level::stated) return probes;
  for (const FloatArgument& argument : context_.examiner.edge_cases(base()).arguments)
    probes.push_back(base().with(&Probe::argument, argument));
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
  const Footprint footprint = shapes().footprint(probe.sizes);
  const bool quick = problem().operations <= 30 && footprint.largest + footprint.weights <= 1 << 20 &&
                     peek(probe).seen.effort <= kLightEffort;
  return probe.with(&Probe::earlier_calls, quick ? 128 : 24);
}

const Outcome& Inquiry::judge(const Probe& probe) { return covers(probe) ? ask(probe, gate_, false) : not_asked(); }

const Outcome& Inquiry::judge_with(const Probe& probe, const Values& values) {
  return covers(probe) ? ask(probe.with(values), gate_, false) : not_asked();
}

const Outcome& Inquiry::observe(const Probe& probe) {
  if (!covers(probe)) return not_asked();
  const bool usual = probe.sizes == base().sizes || probe.sizes.empty();
  // What goes wrong only under this gate's own scenario is this gate's.
  const bool special = probe.scenario != scenario::ordinary && peek(probe.under(scenario::ordinary)).sound();
  return ask(probe, special ? gate_ : usual ? "CMP-01" : "CMP-03", true);
}

const Outcome& Inquiry::judge_if_quick(const Probe& probe) {
  if (is_over() || wrong_values_ >= kMostWrongValues || lost_processes_ >= kMostLostProcesses || !covers(probe))
    return not_asked();
  return is_too_slow(peek(probe)) ? not_asked() : judge(probe);
}

bool Inquiry::is_right_at(const Sizes& sizes) {
  const Probe probe = base().at(sizes);
  const Outcome& outcome = peek(probe);
  if (!outcome.sound() && !is_too_slow(outcome))
    context_.ledger.file(gate_, "CMP-03", probe, outcome, base(), context_.level);
  return outcome.sound();
}

const Outcome& Inquiry::peek(const Probe& probe) { return context_.examiner.examine(probe); }

bool Inquiry::reaches(Level level) {
  if (level > context_.level && is_last_level())
    skip(core::cat("it is above the level ", core::name_of(context_.level)));
  return level <= context_.level;
}

bool Inquiry::covers(const Probe& probe) {
  // The base's sizes stand for the stated ones, and so do those of a long run of calls.
  const bool stands_for_stated = probe.sizes.empty() || probe.sizes == base().sizes || probe.earlier_calls > 1 ||
                                 probe.sizes == shapes().largest();
  if (!reaches(std::max(problem().level_of(probe), stands_for_stated ? Level::stated : Level::general))) return false;
  if (context_.policy.promises(probe, problem())) return true;
  skip(probe.dtype ? "the contract promises no other dtype" : "the contract promises no other layout");
  return false;
}

const Outcome& Inquiry::ask(const Probe& probe, std::string_view filed_under, bool any_answer_counts) {
  const bool is_new = std::ranges::count(asked_, probe) == 0;
  if (is_over()) return not_asked();
  if (is_new && (lost_processes_ >= kMostLostProcesses || wrong_values_ >= kMostWrongValues)) return not_asked();
  const Outcome& outcome = peek(probe);
  if (is_new) count(probe, outcome, any_answer_counts);
  context_.ledger.file(gate_, filed_under, probe, outcome, base(), context_.level);
  const bool wrong = outcome.has(Kind::wrong_value) && context_.ledger.is_filed(filed_under, Kind::wrong_value) &&
                     context_.policy.fails(filed_under, Kind::wrong_value);
  if (is_new && wrong && !gate_named(gate_).tolerance_free) ++wrong_values_;
  return outcome;
}

void Inquiry::count(const Probe& probe, const Outcome& outcome, bool any_answer_counts) {
  asked_.push_back(probe);
  if (outcome.ended_process) lost_processes_ += outcome.has(Kind::hang) ? kMostLostProcesses : 1;
  Report& report = context_.report;
  if (outcome.answered && !probe.has_empty_size())
    (probe.sizes.empty() ? report.stated_size_run : report.answered_another_size) = true;
  if (outcome.has(Kind::refusal) && gate_ == "CMP-03" && probe.scenario == scenario::ordinary &&
      !probe.has_empty_size())
    report.refused_a_size = true;
  if (outcome.seen.uncoalesced) note("it unrolls far, so it was compiled with no coalescing and fewer assumptions");

  GateRecord& record = report.gates[gate_];
  const bool is_repeated = probe.scenario == scenario::repeats || probe.scenario == scenario::repeats_backward;
  if (outcome.counts || (any_answer_counts && outcome.answered && !is_repeated)) {
    ++record.probes;
    record.largest_multiple = std::max(record.largest_multiple, outcome.multiple);
  } else {
    ++record.skipped_probes;
    skip(outcome.skipped.empty() ? "the kernel gave no answer" : outcome.skipped);
  }
}

void Inquiry::skip(const std::string& reason) {
  std::string& kept = context_.report.gates[gate_].skip_reason;
  if (kept.empty()) kept = reason;
}

void Inquiry::note(const std::string& text) {
  if (std::ranges::count(context_.report.notes, text) == 0) context_.report.notes.push_back(text);
}

bool Inquiry::needs_gpu() {
  if (!problem().device.runs_kernels()) skip("it needs a GPU kernel, and the device is the CPU");
  return problem().device.runs_kernels();
}

Probe traced(const Probe& probe) {
  return probe.under(scenario::traced).with(&Probe::seed, probe.seed + 1000 + probe.earlier_calls);
}

}  // namespace warpvet::verify
