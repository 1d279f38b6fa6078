#include "verify/findings/ledger.hpp"

#include "core/shortage.hpp"
#include "verify/findings/shrink.hpp"

namespace warpvet::verify {
namespace {

/// Values and sizes are left out: one fault shows at many of them.
bool same_circumstances(const Probe& a, const Probe& b) {
  return a.dtype.has_value() == b.dtype.has_value() && (a.layout == Layout::dense) == (b.layout == Layout::dense) &&
         a.other_weights == b.other_weights && a.train == b.train &&
         (a.scenario == scenario::tuning) == (b.scenario == scenario::tuning);
}

}  // namespace

Cause make_cause(const Probe& probe, const Outcome& outcome, Kind kind) {
  Cause cause{*outcome.find(kind), probe, outcome.input_shapes, outcome.input_values};
  if (!outcome.seen.chosen_config.empty() && probe.scenario != scenario::tuning && info(kind).is(KindInfo::shrinks)) {
    cause.notes.push_back("the autotuner was made to choose " + outcome.seen.chosen_config);
  }
  return cause;
}

void trace_to_source(Examiner& examiner, Cause& cause) {
  if (const auto place = cause.fault.kind == Kind::lost_nan ? examiner.locate_lost_nan(cause.probe) : std::nullopt) {
    cause.fault.line = place->line;
    cause.notes.push_back(place->detail);
  }
}

bool Ledger::is_filed(std::string_view gate, Kind kind) const {
  return std::ranges::any_of(report_.findings, [&](const Finding& finding) {
    return finding.gate == gate && report_.causes[finding.cause].fault.kind == kind;
  });
}

void Ledger::file(std::string_view asker, std::string_view gate, const Probe& probe, const Outcome& outcome,
                  const Probe& base) {
  for (const Fault& fault : outcome.faults) {
    const KindInfo& kind = info(fault.kind);
    // A stray access that costs the answer, or an inexact value, matters even if its owner is not selected.
    const bool spoils_answer = (kind.kind == Kind::out_of_bounds && !outcome.answered) || kind.is(KindInfo::tolerance);
    std::vector<std::string_view> gates;
    const bool shared = !kind.is(KindInfo::passive) || (spoils_answer && !policy_.selects(kind.owner));
    if (shared && kind.owner != asker) gates.push_back(gate);
    if (!kind.owner.empty() && std::ranges::count(gates, kind.owner) == 0) gates.push_back(kind.owner);
    std::erase_if(gates, [&](std::string_view id) { return !policy_.selects(id) || is_filed(id, fault.kind); });
    if (gates.empty()) continue;
    std::size_t cause = report_.causes.size();
    try {
      cause = find_cause(probe, outcome, fault.kind, base);
    } catch (const core::OutOfTime&) {
      // The fault has been seen, and stands although there was no time to shrink it.
      simplified_.push_back(probe);
      report_.causes.push_back(make_cause(probe, outcome, fault.kind));
    }
    for (const std::string_view id : gates) report_.findings.push_back({id, cause});
  }
}

std::size_t Ledger::find_cause(const Probe& probe, const Outcome& outcome, Kind kind, const Probe& base) {
  const bool shrinks = info(kind).is(KindInfo::shrinks) && policy_.fails(kind) && !outcome.ended_process;
  const Probe simple = shrinks ? simplify(examiner_, probe, base, kind) : probe;
  const bool varies = shrinks || kind == Kind::refusal;
  for (std::size_t i = 0; i < report_.causes.size(); ++i) {
    if (report_.causes[i].fault.kind == kind && (!varies || same_circumstances(simplified_[i], simple))) return i;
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
  trace_to_source(examiner_, cause);
  simplified_.push_back(simple);
  report_.causes.push_back(std::move(cause));
  return report_.causes.size() - 1;
}

}  // namespace warpvet::verify
