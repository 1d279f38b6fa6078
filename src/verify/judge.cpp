#include "verify/judge.hpp"

#include "core/shortage.hpp"
#include "core/text.hpp"
#include "verify/examining/blame.hpp"
#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"
#include "verify/planning/survey.hpp"

namespace warpvet::verify {
namespace {

constexpr int kStockDraws = 5;
constexpr int kPacingRounds = 3;
constexpr Values kNative{Pattern::native};

/// As the field's harnesses leave them.
Probe with_own_weights(const Probe& probe) { return probe.with(&Probe::copies_weights, false); }

/// A failing `tf32` is shrunk and replayed, so each probe must show it unaided.
Economy economy_of(const JudgeOptions& options) {
  return {.thorough = options.thorough, .expects_tf32 = !options.policy.fails(Kind::tf32)};
}

void skip_remaining_gates(Report& report, const std::string& reason) {
  for (const Gate* gate : all_gates()) {
    if (report.gates[gate->id].skip_reason.empty()) report.gates[gate->id].skip_reason = reason;
  }
}

bool load(Subject& subject, Report& report) {
  const auto failure = subject.load();
  if (!failure) return true;
  report.causes.push_back({{Kind::does_not_load, failure->message, failure->line}});
  report.findings.push_back({"CMP-01", 0});
  report.stock = report.stock_strict = false;
  skip_remaining_gates(report, "the kernel does not load");
  return false;
}

/// Returns the obstacle's words. A shortage that the kernel caused is a finding too.
std::string note_obstacle(const core::CannotJudge& obstacle, Reference& reference, Subject& subject, Report& report,
                          std::string_view gate) {
  const bool is_shortage = dynamic_cast<const core::Shortage*>(&obstacle) != nullptr;
  const bool is_known = !report.device.kind.empty();
  if (const auto fault = is_shortage && is_known ? find_hoarding(reference, subject) : std::nullopt) {
    report.findings.push_back({gate, report.causes.size()});
    report.causes.push_back({*fault});
  }
  return report.note(obstacle);
}

class Judge {
 public:
  Judge(Reference& reference, Subject& subject, const JudgeOptions& options, Report& report)
      : reference_(reference),
        subject_(subject),
        options_(options),
        report_(report),
        examiner_(reference, subject, options.open_simulator, economy_of(options)),
        shapes_(reference, options.seed),
        ledger_(report, options.policy, reference, examiner_, shapes_) {}

  void run() {
    try {
      judge_all();
    } catch (const core::OutOfTime&) {
      file_early_faults();
      throw;
    }
  }

 private:
  Inquiry::Context make_context() {
    return {reference_.problem(), options_.policy,        examiner_, shapes_, ledger_, report_, base_,
            options_.fail_fast,   options_.policy.level()};
  }

  /// The stock test asks one of CMP-01's probes before the gate does. A slow kernel must still answer for it.
  void file_early_faults() {
    if (!stated_probe_ || !examiner_.has_examined(*stated_probe_) || report_.constant_problem) return;
    if (report_.gates["CMP-01"].probes > 0 || examiner_.examine(*stated_probe_).faults.empty()) return;
    const Inquiry::Context context = make_context();
    Inquiry(context, "CMP-01").judge(*stated_probe_);
  }

  void judge_all() {
    const Survey survey = survey_problem(reference_, shapes_, options_.seed, report_.notes);
    base_ = survey.base;
    report_.constant_problem = survey.constant;
    if (!load(subject_, report_)) return;
    settle_weights();
    if (reference_.problem().device.is_simulated()) pace();
    find_accepted_sizes();
    run_stock_test();
    if (survey.constant) {
      throw core::CannotJudge("the problem's output is constant, so it cannot tell a right kernel from a wrong one");
    }
    settle_base();
    Inquiry::Context context = make_context();
    const Outcome& usual = examiner_.examine(base_);
    if (!usual.answered && !usual.faults.empty()) return report_no_answer(context);
    if (run_levels(context)) file_unused_acceptances();
    if (report_.refused_every_size()) {
      report_.notes.emplace_back("it refuses every size but the stated one, so it holds no level above stated");
    }
    if (!report_.doubt.empty()) {
      report_.undecidable = "the stated sizes cannot be run here, and it is wrong at reduced ones: " + report_.doubt;
    }
  }

  /// Lower levels come first, so that what holds is known wherever the check stops. False if it stops early.
  bool run_levels(Inquiry::Context& context) {
    std::map<std::string_view, Inquiry> inquiries;
    for (const Level level : {Level::stated, Level::general, Level::drop_in}) {
      if (level > options_.policy.level()) break;
      context.level = level;
      for (const Gate* gate : all_gates()) {
        if (!options_.policy.selects(gate->id) || !report_.gates[gate->id].error.empty()) continue;
        run_gate(*gate, inquiries.try_emplace(gate->id, context, gate->id).first->second, level);
        if (options_.fail_fast && report_.fails(options_.policy)) {
          skip_remaining_gates(report_, "--fail-fast");
          return false;
        }
      }
      if (std::ranges::all_of(report_.gates, [](const auto& gate) { return gate.second.error.empty(); }))
        ++report_.levels_judged;
    }
    return true;
  }

  void file_unused_acceptances() {
    for (const auto& [finding, reason] : options_.policy.acceptances()) {
      const auto& [gate, kind] = finding;
      const GateRecord& record = report_.gates[gate];
      if (ledger_.is_filed(gate, kind) || record.probes == 0 || !record.error.empty()) continue;
      report_.findings.push_back({gate, report_.causes.size()});
      report_.causes.push_back({.fault = {Kind::unused_accept, core::cat(info(kind).name, " is accepted: ", reason)},
                                .level = options_.policy.level()});
    }
  }

  /// A kernel that is right with its own weights keeps them, since it may have folded something into one.
  void settle_weights() {
    for (const Probe& probe : {base_, base_.at(shapes_.largest().value_or(base_.sizes))}) {
      const auto blueprint = reference_.blueprint(probe);
      if (!blueprint || blueprint->slots.empty()) return;
      const Subject::Built built = subject_.build(probe, blueprint->recipe);
      if (built.failure) continue;
      if (weights_to_copy(blueprint->slots, built.slots).empty()) return;
      const Outcome& own = examiner_.examine(probe);
      if (!own.answered && probe.sizes != shapes_.largest()) continue;
      if (own.counts && own.sound() && !own.has(Kind::approximation) && !own.has(Kind::half_cast)) return;
      base_.copies_weights = report_.copied_weights = true;
      report_.notes.emplace_back("the kernel starts from other weights, so it was given the reference's");
      return;
    }
  }

  /// Kernels differ a thousandfold in the instructions that they spend on an element.
  void pace() {
    for (int round = 0; round < kPacingRounds; ++round) {
      if (!shapes_.pace(base_.sizes, examiner_.examine(base_).seen.effort)) break;
      base_.sizes = shapes_.reduced();
    }
    for (int round = 0; round < kPacingRounds; ++round) {
      const Sizes sizes = *shapes_.largest();
      const Outcome& outcome = examiner_.examine(base_.at(sizes).with(kNative));
      if (!outcome.too_long) break;
      shapes_.pace(sizes, outcome.seen.effort);
    }
  }

  /// A kernel may need two sizes to stay equal, or the last ones to stay as they are, where the reference does not.
  void find_accepted_sizes() {
    if (shapes_.affordable({}) || !shapes_.largest()) return;
    const auto is_refused = [&](const Probe& probe) {
      return !shapes_.affordable(probe.sizes) || examiner_.examine(probe).has(Kind::refusal);
    };
    for (bool is_new = true; is_new && is_refused(base_) && is_refused(base_.at(*shapes_.largest()).with(kNative));) {
      is_new = shapes_.reduce_another_way();
      base_.sizes = shapes_.reduced();
      if (reference_.problem().device.is_simulated() && shapes_.affordable(base_.sizes)) pace();
    }
  }

  void note_reduction() {
    const std::optional<Sizes> sizes = shapes_.largest();
    if (!sizes)
      return void(report_.notes.emplace_back("the stated size is too large for this device, and was not run"));
    const bool chosen = reference_.problem().device.excludes(shapes_.footprint({}).size);
    report_.notes.push_back(core::cat("the stated size is ", chosen ? "over --max-size" : "too large to simulate",
                                      ", and was reduced to ", describe_sizes(reference_.problem(), *sizes)));
  }

  void run_stock_test() {
    if (const auto largest = shapes_.largest()) stated_probe_ = base_.at(*largest).with(kNative);
    if (!shapes_.affordable({})) {
      note_reduction();
      const Outcome* reduced = stated_probe_ ? &examiner_.examine(with_own_weights(*stated_probe_)) : nullptr;
      if (reduced != nullptr && reduced->answered) report_.stock_strict = reduced->stock.strict;
      return;
    }
    const Probe first = with_own_weights(base_).at({}).with(kNative).with(&Probe::train, true);
    // The first draw is also a probe of CMP-01, unless dropout keeps it from being judged.
    const bool is_probe = base_.train && !base_.copies_weights && !examiner_.examine(first).too_long;
    std::optional<StockResult> result = is_probe ? examiner_.examine(first).stock : examiner_.stock_test(first);
    for (int draw = 1; draw < kStockDraws && result && result->loose; ++draw) {
      const bool strict_so_far = result->strict;
      result = examiner_.stock_test(first.with(&Probe::seed, first.seed + draw));
      if (result) result->strict = result->strict && strict_so_far;
    }
    if (!result) return;
    report_.stock = result->loose;
    report_.stock_strict = result->strict;
  }

  /// On a GPU a call of an extension may count as a launch although it leaves all its work to PyTorch.
  bool has_own_work_only_at(const Sizes& sizes, const Probe& probe) {
    if (reference_.problem().device.kind != "cuda") return false;
    const Outcome& here = examiner_.examine(traced(probe));
    return here.answered && !here.seen.own_work && examiner_.examine(traced(probe.at(sizes))).seen.own_work;
  }

  /// Most probes need sizes at which the kernel works at all, so that each shows its own fault and not that one.
  void settle_base() {
    const std::optional<Sizes> largest = shapes_.largest();
    if (!largest || base_.sizes == *largest) return;
    const Outcome& stated = examiner_.examine(base_.at(*largest).with(kNative));
    const auto stands_for_stated = [&](const Probe& probe) {
      const Outcome& outcome = examiner_.examine(probe.with(kNative));
      const bool falls_back =
          stated.seen.launches > 0 && (outcome.seen.launches == 0 || has_own_work_only_at(*largest, probe));
      if (falls_back || (stated.answered && examiner_.examine(probe).has(Kind::refusal))) return false;
      return stated.sound() ? outcome.sound() : outcome.answered || !stated.answered;
    };
    if (stands_for_stated(base_)) return;
    const Probe batch = base_.at(shapes_.reduced_batch());
    base_ = shapes_.affordable(batch.sizes) && stands_for_stated(batch) ? batch : base_.at(*largest);
  }

  void report_no_answer(const Inquiry::Context& context) {
    Inquiry inquiry(context, "CMP-01");
    // Sizes that are too large to simulate still show whether the kernel gets as far as a launch.
    if (fits(context.problem.device, shapes_.footprint({}))) inquiry.judge(base_.at({}).with(kNative));
    if (!report_.fails(options_.policy)) inquiry.judge(base_);
    const std::string reason = "the kernel gives no answer on ordinary inputs";
    skip_remaining_gates(report_, reason);
    // One answer at the stated size is no pass, with every other gate skipped.
    if (report_.gates["CMP-01"].probes > 0 || !report_.doubt.empty()) report_.undecidable = reason;
  }

  void run_gate(const Gate& gate, Inquiry& inquiry, Level level) {
    if (options_.on_gate) options_.on_gate(gate.id);
    try {
      gate.run(inquiry);
      for (const ScenarioInfo& scenario : report_.scenarios) {
        if (scenario.gate == gate.id) inquiry.observe(base_.under(scenario.name));
      }
      if (level == options_.policy.level()) inquiry.skip("no probe applies");
    } catch (const core::CannotJudge& obstacle) {
      report_.gates[gate.id].error = note_obstacle(obstacle, reference_, subject_, report_, gate.id);
      if (report_.out_of_time) throw;
    }
  }

  Reference& reference_;
  Subject& subject_;
  const JudgeOptions& options_;
  Report& report_;
  Examiner examiner_;
  Shapes shapes_;
  Ledger ledger_;
  Probe base_;
  std::optional<Probe> stated_probe_;  ///< The problem's own values, at the largest size that can be run.
};

template <class Work>
Report report_on(Reference& reference, Subject& subject, Work work) {
  Report report;
  try {
    report.device = reference.problem().device;
    report.scenarios = reference.problem().scenarios;
    work(report);
  } catch (const core::CannotJudge& obstacle) {
    report.undecidable = note_obstacle(obstacle, reference, subject, report, "CMP-01");
    skip_remaining_gates(report, "the kernel could not be judged");
  }
  if (!report.replayed) report.coverage = subject.coverage;
  return report;
}

}  // namespace

Report judge(Reference& reference, Subject& subject, const JudgeOptions& options) {
  return report_on(reference, subject, [&](Report& report) { Judge(reference, subject, options, report).run(); });
}

Report replay(Reference& reference, Subject& subject, const JudgeOptions& options, std::string_view gate,
              const Probe& probe) {
  return report_on(reference, subject, [&](Report& report) {
    if (!load(subject, report)) return;
    Examiner examiner(reference, subject, options.open_simulator);
    const Outcome& outcome = examiner.examine(probe);
    for (const Fault& fault : outcome.faults) {
      const KindInfo& kind = info(fault.kind);
      const bool owned = kind.is(KindInfo::passive) && (outcome.answered || options.policy.selects(kind.owner));
      report.findings.push_back({owned ? kind.owner : gate, report.causes.size()});
      Cause& cause = report.causes.emplace_back(make_cause(probe, outcome, fault.kind));
      cause.level = std::max(reference.problem().level_of(probe), probe.sizes.empty() ? Level::stated : Level::general);
      trace_to_source(examiner, cause);
    }
    report.stated_size_run = outcome.answered && probe.sizes.empty();
    if (outcome.answered || probe.scenario == scenario::mismatched) report.gates[gate].probes = 1;
    if (outcome.faults.empty() && report.gates[gate].probes == 0) report.undecidable = outcome.skipped;
    report.replayed = true;
    skip_remaining_gates(report, "not replayed");
  });
}

}  // namespace warpvet::verify
