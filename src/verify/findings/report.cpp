#include "verify/findings/report.hpp"

#include "core/shortage.hpp"
#include "core/text.hpp"
#include "verify/findings/verdict.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify {
namespace {

using core::Value;

Value text_or_null(std::string_view text) { return text.empty() ? Value() : Value(text); }

const char* status_of(std::optional<bool> passed) { return !passed ? "skip" : *passed ? "pass" : "fail"; }

GateRecord record_of(const Report& report, std::string_view gate) {
  return report.gates.contains(gate) ? report.gates.at(gate) : GateRecord{};
}

bool counts_under(const Report& report, const Finding& finding, const Policy& policy) {
  return policy.selects(finding.gate) || report.causes[finding.cause].fault.kind == Kind::does_not_load;
}

bool is_failure(const Report& report, const Finding& finding, const Policy& policy) {
  return counts_under(report, finding, policy) && policy.fails(finding.gate, report.causes[finding.cause].fault);
}

Value encode_gate(const Report& report, const Policy& policy, const Gate& gate) {
  const GateRecord record = record_of(report, gate.id);
  bool failed = false;
  bool warned = false;
  for (const Finding& finding : report.findings) {
    if (finding.gate != gate.id || !counts_under(report, finding, policy)) continue;
    (is_failure(report, finding, policy) ? failed : warned) = true;
  }
  const bool applied = record.probes > 0 && policy.selects(gate.id);
  const std::string status = failed                  ? "fail"
                             : !record.error.empty() ? "error"
                             : warned                ? "warn"
                             : applied               ? "pass"
                                                     : "skip";
  std::string reason = record.error;
  if (status == "skip")
    reason = policy.selects(gate.id) ? record.skip_reason
             : policy.skips(gate.id) ? "the contract skips it"
                                     : "not selected";
  return Value::Map{{"status", status},
                    {"probes", record.probes},
                    {"skipped_probes", record.skipped_probes},
                    {"reason", text_or_null(reason)}};
}

Value encode_finding(const Report& report, const Policy& policy, const Finding& finding) {
  const Cause& cause = report.causes[finding.cause];
  const KindInfo& kind = info(cause.fault.kind);
  const SourceLine& line = cause.fault.line;
  return Value::Map{
      {"gate", finding.gate},
      {"kind", kind.name},
      {"severity", is_failure(report, finding, policy) ? "fail" : "warn"},
      {"level", core::name_of(cause.level)},
      {"accepted", core::encode(policy.reason_to_accept(finding.gate, kind.kind))},
      {"tolerance_free", !kind.is(KindInfo::tolerance)},
      {"message", kind.headline},
      {"detail", cause.fault.detail},
      {"line", line.number > 0 ? Value(line.number) : Value()},
      {"file", text_or_null(line.file)},
      {"source_line", text_or_null(line.text)},
      {"cause", finding.cause},
      {"inputs", text_or_null(cause.input_shapes)},
      {"values", text_or_null(cause.input_values)},
      {"conditions", cause.input_shapes.empty() ? Value() : Value(describe(cause.probe, report.scenarios))},
      {"shrunk_from", text_or_null(cause.shrunk_from)},
      {"notes", cause.notes},
      {"help", text_or_null(cause.help.empty() ? kind.help : cause.help)},
      {"lifted_by", text_or_null(cause.fault.lifted_by)},
      {"probe", core::encode(cause.probe)}};
}

Value encode_coverage(const LineCoverage& coverage) {
  if (coverage.lines() == 0) return {};
  Value::List gaps;
  for (const Gap& gap : coverage.gaps()) {
    gaps.emplace_back(Value::Map{{"kind", core::name_of(gap.kind)},
                                 {"line", gap.line.number},
                                 {"file", text_or_null(gap.line.file)},
                                 {"source_line", text_or_null(gap.line.text)}});
  }
  return Value::Map{{"lines", coverage.lines()}, {"gaps", gaps}};
}

std::string why_inconclusive(const Report& report, const Policy& policy) {
  if (!report.undecidable.empty()) return report.undecidable;
  for (const auto& [gate, record] : report.gates) {
    if (!record.error.empty()) return core::cat(gate, " could not be judged: ", record.error);
  }
  if (!policy.selects("CMP-01")) return "CMP-01 was not selected, so the kernel's values were not judged";
  return "CMP-01 could not be applied: " + record_of(report, "CMP-01").skip_reason;
}

Tally tally(const Report& report, const Policy& policy) {
  const auto fails = [&](const Finding& finding) { return is_failure(report, finding, policy); };
  const auto is_in_error = [](const auto& gate) { return !gate.second.error.empty(); };
  return {.failures = static_cast<int>(std::ranges::count_if(report.findings, fails)),
          .gates_in_error = static_cast<int>(std::ranges::count_if(report.gates, is_in_error)),
          .undecidable = !report.undecidable.empty(),
          .values_judged = report.replayed || (policy.selects("CMP-01") && record_of(report, "CMP-01").probes > 0)};
}

/// How many levels, from the lowest, have a gate of their own among those that were chosen. A contract's skip is no
/// choice.
int levels_chosen(const Policy& policy) {
  const auto chosen = [&](std::string_view gate) { return policy.selects(gate) || policy.skips(gate); };
  return !chosen("CMP-03") && !chosen("EXC-01") ? 1 : !chosen("LAY-01") && !chosen("PRC-01") ? 2 : 3;
}

std::optional<Level> highest_held(const Report& report, const Policy& policy) {
  if (!report.doubt.empty() || !tally(report, policy).values_judged) return std::nullopt;
  int held = std::min(report.levels_judged, report.refused_every_size() ? 1 : levels_chosen(policy));
  for (const Finding& finding : report.findings) {
    if (is_failure(report, finding, policy))
      held = std::min(held, static_cast<int>(report.causes[finding.cause].level));
  }
  return held == 0 ? std::nullopt : std::optional(static_cast<Level>(held - 1));
}

}  // namespace

bool Report::fails(const Policy& policy) const { return decide(tally(*this, policy)) == Verdict::fail; }

std::string Report::note(const core::CannotJudge& obstacle) {
  shortage = shortage || dynamic_cast<const core::Shortage*>(&obstacle) != nullptr;
  out_of_time = out_of_time || dynamic_cast<const core::OutOfTime*>(&obstacle) != nullptr;
  return obstacle.what();
}

Value encode(const Report& report, const Policy& policy) {
  Value::Map multiples;
  for (const auto& [gate, record] : report.gates) {
    if (record.probes > 0) multiples.emplace_back(gate, record.largest_multiple);
  }
  Value::Map gates;
  for (const Gate* gate : all_gates()) gates.emplace_back(gate->id, encode_gate(report, policy, *gate));
  Value::List findings;
  for (const Finding& finding : report.findings) {
    if (counts_under(report, finding, policy)) findings.push_back(encode_finding(report, policy, finding));
  }
  const Verdict verdict = decide(tally(report, policy));
  return Value::Map{{"verdict", core::name_of(verdict)},
                    {"reason", verdict == Verdict::inconclusive ? Value(why_inconclusive(report, policy)) : Value()},
                    {"level", core::name_of(policy.level())},
                    {"holds", core::encode(highest_held(report, policy))},
                    {"scope", Value::Map{{"device", text_or_null(report.device.kind)},
                                         {"device_name", text_or_null(report.device.name)},
                                         {"arch", text_or_null(report.device.arch)},
                                         {"stated_size_run", report.stated_size_run},
                                         {"copied_weights", report.copied_weights}}},
                    {"stock", status_of(report.stock)},
                    {"stock_strict", status_of(report.stock_strict)},
                    {"constant_problem", report.constant_problem},
                    {"gates", gates},
                    {"multiples", multiples},
                    {"findings", findings},
                    {"line_coverage", encode_coverage(report.coverage)},
                    {"notes", report.notes}};
}

}  // namespace warpvet::verify
