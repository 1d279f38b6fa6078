#include "verify/findings/ledger.hpp"

#include "core/shortage.hpp"
#include "verify/findings/advice.hpp"
#include "verify/findings/shrink.hpp"

namespace warpvet::verify {
namespace {

/// Values and sizes are left out: one fault shows at many of them.
bool same_circumstances(const Probe& a, const Probe& b) {
  return a.dtype.has_value() == b.dtype.has_value() && (a.layout == Layout::dense) == (b.layout == Layout::dense) &&
         a.integers.has_value() == b.integers.has_value() && a.argument == b.argument &&
         a.gradient_layout == b.gradient_layout && a.left_out.empty() == b.left_out.empty() &&
         a.other_weights == b.other_weights && a.train == b.train &&
         (a.scenario == scenario::tuning) == (b.scenario == scenario::tuning);
}

}  // namespace

Cause make_cause(const Probe& probe, const Outcome& outcome, Kind kind) {
  Cause cause{*outcome.find(kind), probe, outcome.input_shapes, outcome.input_values};
  cause.planted_input = outcome.planted_input;
  if (!outcome.input_strides.empty()) cause.notes.push_back("strides:  " + outcome.input_strides);
  if (outcome.answered && !outcome.seen.launch_error.empty())
    cause.notes.push_back("no one asked for CUDA's last error: " + outcome.seen.launch_error);
  if (!outcome.seen.chosen_config.empty() && !probe.scenario.starts_with(scenario::tuning) &&
      info(kind).is(KindInfo::shrinks)) {
    cause.notes.push_back("the autotuner was made to choose " + outcome.seen.chosen_config);
  }
  return cause;
}

void trace_to_source(Examiner& examiner, Cause& cause) {
  if (cause.fault.line.number > 0 || info(cause.fault.kind).is(KindInfo::warns)) return;
  if (const auto place = examiner.locate(cause.probe, cause.fault)) {
    cause.fault.line = place->line;
    cause.notes.push_back(place->detail);
  }
}

bool Ledger::is_filed(std::string_view gate, Kind kind) const {
  return std::ranges::any_of(report_.findings, [&](const Finding& finding) {
    return finding.gate == gate && report_.causes[finding.cause].fault.kind == kind;
  });
}

std::vector<std::string_view> Ledger::gates_for(std::string_view asker, std::string_view gate, const Outcome& outcome,
                                                Kind kind) const {
  const KindInfo& about = info(kind);
  // A stray access that costs the answer, or an inexact value, matters even if its owner is not selected.
  const bool spoils_answer = (kind == Kind::out_of_bounds && !outcome.answered) || about.is(KindInfo::tolerance);
  std::vector<std::string_view> gates;
  const bool shared = !about.is(KindInfo::passive) || (spoils_answer && !policy_.selects(about.owner));
  if (shared && about.owner != asker) gates.push_back(gate);
  if (!about.owner.empty() && std::ranges::count(gates, about.owner) == 0) gates.push_back(about.owner);
  std::erase_if(gates, [&](std::string_view id) { return !policy_.selects(id) || is_filed(id, kind); });
  return gates;
}

void Ledger::file(std::string_view asker, std::string_view gate, const Probe& probe, const Outcome& outcome,
                  const Probe& base, Level ceiling) {
  for (const Fault& fault : outcome.faults) {
    const std::vector<std::string_view> gates = gates_for(asker, gate, outcome, fault.kind);
    if (gates.empty()) continue;
    const bool fails = std::ranges::any_of(gates, [&](std::string_view id) { return policy_.fails(id, fault); });
    std::size_t cause = report_.causes.size();
    Level level = std::max(reference_.problem().level_of(probe), probe.sizes.empty() ? Level::stated : Level::general);
    try {
      level = grader_.level_of(probe, fault.kind, base);
      if (fails && report_.doubt.empty()) report_.doubt = grader_.doubt();
      if (level > ceiling) continue;
      cause = find_cause(probe, outcome, fault.kind, base, level, fails);
    } catch (const core::OutOfTime&) {
      if (level > policy_.level()) throw;
      // The fault has been seen, and stands although there was no time to shrink it.
      simplified_.push_back(probe);
      report_.causes.emplace_back(make_cause(probe, outcome, fault.kind)).level = level;
    }
    for (const std::string_view id : gates) report_.findings.push_back({id, cause});
  }
}

std::size_t Ledger::find_cause(const Probe& probe, const Outcome& outcome, Kind kind, const Probe& base, Level level,
                               bool fails) {
  const bool shrinks = info(kind).is(KindInfo::shrinks) && fails && !outcome.ended_process;
  const Probe simple = shrinks ? simplify(examiner_, probe, base, kind) : probe;
  if (level != Level::stated && simple != probe) level = std::min(level, grader_.level_of(simple, kind, base));
  const bool varies = shrinks || kind == Kind::refusal;
  for (std::size_t i = 0; i < report_.causes.size(); ++i) {
    const Cause& known = report_.causes[i];
    if (kind == Kind::refusal && known.fault.line.number != outcome.find(kind)->line.number) continue;
    if (known.fault.kind == kind && known.level <= level && (!varies || same_circumstances(simplified_[i], simple)))
      return i;
  }

  Cause cause = make_cause(probe, outcome, kind);
  if (shrinks) {
    if (const auto contained = make_self_contained(examiner_, simple, kind)) {
      const Probe small = shrink_sizes(examiner_, shapes_, *contained, kind);
      const Outcome& shown = examiner_.examine(small);
      if (shown.has(kind)) cause = make_cause(small, shown, kind);
      if (cause.input_shapes != outcome.input_shapes) cause.shrunk_from = outcome.input_shapes;
    } else {
      cause.notes.emplace_back("it did not happen again in a freshly loaded kernel, so a replay may pass");
    }
  }
  cause.level = level;
  advise(cause, base, reference_.problem());
  // Examples do not say what their values must be, as that two halves of a table are equal.
  const bool needs_other_values = shrinks && simple.with(base.values).at(base.sizes) == base && !outcome.sound() &&
                                  reference_.problem().fixed_inputs &&
                                  examiner_.examine(base.with(Values{Pattern::native})).sound();
  if (needs_other_values && cause.fault.lifted_by.empty())
    cause.fault.lifted_by = "fixed=[NAME], or a range in requires";
  trace_to_source(examiner_, cause);
  // On the smallest input, the store that leaves a gap may not run at all.
  if (kind == Kind::unwritten && cause.fault.line.number == 0 && cause.probe != probe) {
    cause.fault.line = examiner_.locate(probe, *outcome.find(kind)).value_or(Fault{}).line;
  }
  simplified_.push_back(simple);
  report_.causes.push_back(std::move(cause));
  return report_.causes.size() - 1;
}

}  // namespace warpvet::verify
