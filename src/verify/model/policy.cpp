#include "verify/model/policy.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify {

using core::cat;
using core::UsageError;

Policy::Policy(PolicyNames names) : names_(std::move(names)) {
  if (names_.profile != "paper" && names_.profile != "default") {
    throw UsageError(cat("unknown profile '", names_.profile, "'; the profiles are default, paper"));
  }
  choose_kinds();
  choose_gates();
  for (const auto& [finding, reason] : names_.accept) accept(finding, reason);
}

void Policy::choose_kinds() {
  for (const KindInfo& entry : all_kinds()) {
    if (names_.profile == "paper" || !entry.is(KindInfo::warns)) failing_.insert(entry.kind);
  }
  for (const std::string& name : names_.allow) failing_.erase(kind_named(name));
  for (const std::string& name : names_.deny) {
    failing_.insert(kind_named(name));
    if (std::ranges::count(names_.allow, name) > 0) throw UsageError(cat(name, " is both allowed and denied"));
  }
}

void Policy::choose_gates() {
  const bool paper = names_.profile == "paper";
  for (const std::string& id : names_.gates) {
    const Gate& gate = gate_named(id);
    if (paper && !gate.in_paper) throw UsageError(cat(gate.id, " is not in the paper profile"));
    if (skips(gate.id)) throw UsageError(cat(gate.id, " is both selected and skipped"));
    gates_.insert(gate.id);
  }
  for (const Gate* gate : all_gates()) {
    if (names_.gates.empty() && (gate->in_paper || !paper)) gates_.insert(gate->id);
  }
  for (const std::string& id : names_.skip) gates_.erase(gate_named(id).id);
  if (skips("CMP-01")) throw UsageError("CMP-01 cannot be skipped, since no kernel can pass without it");
}

void Policy::accept(const std::string& finding, const std::string& reason) {
  const std::size_t colon = finding.find(':');
  const KindInfo& kind = info(kind_named(finding.substr(colon + 1)));
  if (colon == std::string::npos && kind.owner.empty()) {
    throw UsageError(cat("any gate may find ", kind.name, ", so accept needs the gate too, as in CMP-03:", kind.name));
  }
  const std::string_view gate = colon == std::string::npos ? kind.owner : gate_named(finding.substr(0, colon)).id;
  if (skips(gate)) throw UsageError(cat(finding, " is accepted, and ", gate, " is skipped"));
  if (std::ranges::count(names_.deny, kind.name) > 0) throw UsageError(cat(kind.name, " is both accepted and denied"));
  accepted_[{gate, kind.kind}] = reason;
}

bool Policy::fails(std::string_view gate, const Fault& fault) const {
  return fails(gate, fault.kind) && (!fault.is_remote || std::ranges::count(names_.deny, info(fault.kind).name) > 0);
}

std::optional<std::string> Policy::reason_to_accept(std::string_view gate, Kind kind) const {
  for (const std::string_view id : {gate, info(kind).owner}) {
    if (const auto found = accepted_.find({id, kind}); found != accepted_.end()) return found->second;
  }
  return std::nullopt;
}

bool Policy::promises(const Probe& probe, const ProblemInfo& problem) const {
  const auto has = [](const auto& list, auto item) { return std::ranges::count(list, item) > 0; };
  for (const Layout layout : {probe.layout, probe.gradient_layout}) {
    if (layout != Layout::dense && !names_.layouts.empty() && !has(names_.layouts, layout)) return false;
  }
  if (!probe.dtype || names_.dtypes.empty()) return true;
  // Where the inputs are of several dtypes, naming one of those promises that mixture and no other.
  return has(problem.dtypes, *probe.dtype) ? problem.has_only(*probe.dtype) : has(names_.dtypes, *probe.dtype);
}

}  // namespace warpvet::verify
