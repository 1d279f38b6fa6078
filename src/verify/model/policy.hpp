#pragma once

#include <set>

#include "verify/model/kind.hpp"
#include "verify/model/problem.hpp"

namespace warpvet::verify {

/// A policy, as the user gave it. An empty list of gates, dtypes or layouts means all of them.
struct PolicyNames {
  std::string profile = "default";
  std::vector<std::string> allow;
  std::vector<std::string> deny;
  std::vector<std::string> gates;
  // The rest is the contract's.
  Level level = Level::drop_in;
  std::vector<std::string> skip;
  std::vector<core::DType> dtypes;
  std::vector<Layout> layouts;
  std::map<std::string, std::string> accept;  ///< A reason for each "GATE:KIND", or for a kind that has an owner.

  WARPVET_FIELDS(PolicyNames, profile, allow, deny, gates, level, skip, dtypes, layouts, accept)
};

/// Which probes are asked, which gates count, and which findings fail.
class Policy {
 public:
  using Acceptances = std::map<std::pair<std::string_view, Kind>, std::string>;

  /// Throws UsageError for an unknown name or a contradiction.
  explicit Policy(PolicyNames names = {});

  Level level() const { return names_.level; }
  bool fails(Kind kind) const { return failing_.contains(kind); }
  bool fails(std::string_view gate, Kind kind) const { return fails(kind) && !reason_to_accept(gate, kind); }
  bool fails(std::string_view gate, const Fault& fault) const;
  bool selects(std::string_view gate) const { return gates_.contains(gate); }
  bool skips(std::string_view gate) const { return std::ranges::count(names_.skip, gate) > 0; }
  /// Whether the contract covers the probe's dtype and layout.
  bool promises(const Probe& probe, const ProblemInfo& problem) const;

  /// What is accepted under a kind's owner is accepted under every gate.
  std::optional<std::string> reason_to_accept(std::string_view gate, Kind kind) const;
  const Acceptances& acceptances() const { return accepted_; }

 private:
  void choose_kinds();
  void choose_gates();
  void accept(const std::string& finding, const std::string& reason);

  PolicyNames names_;
  std::set<Kind> failing_;
  std::set<std::string_view> gates_;
  Acceptances accepted_;
};

}  // namespace warpvet::verify
