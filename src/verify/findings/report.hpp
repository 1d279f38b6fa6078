#pragma once

#include "verify/model/kind.hpp"
#include "verify/model/policy.hpp"
#include "verify/model/subject.hpp"

namespace warpvet::verify {

/// One fault, on the simplest probe that was found to show it. Several gates may see it.
struct Cause {
  Fault fault;
  Probe probe;
  std::string input_shapes;
  std::string input_values;
  std::string shrunk_from;
  std::vector<std::string> notes;
  std::string planted_input;
  Level level = Level::stated;
  std::string help;  ///< Where the probe says more than the kind does.
};

struct Finding {
  std::string_view gate;
  std::size_t cause;
};

struct GateRecord {
  int probes = 0;  ///< How many counted.
  int skipped_probes = 0;
  std::string skip_reason;
  std::string error;
  double largest_multiple = 0;  ///< The worst error on a probe that counted, in yardsticks.
};

struct Report {
  DeviceInfo device;
  std::vector<ScenarioInfo> scenarios;
  std::map<std::string_view, GateRecord> gates;
  std::vector<Cause> causes;
  std::vector<Finding> findings;
  std::optional<bool> stock;
  std::optional<bool> stock_strict;  ///< At the largest size that was run.
  bool constant_problem = false;
  bool stated_size_run = false;
  bool copied_weights = false;
  int levels_judged = 0;  ///< How many had every probe asked, from the lowest.
  std::string doubt;      ///< What is wrong at the sizes that stand for stated ones which cannot be run.
  bool refused_a_size = false;
  bool answered_another_size = false;
  bool replayed = false;    ///< One probe was asked, and the verdict is about that alone.
  std::string undecidable;  ///< Why nothing can be said of this kernel.
  bool shortage = false;    ///< The machine ran short of something.
  bool out_of_time = false;
  std::vector<std::string> notes;
  LineCoverage coverage;

  bool refused_every_size() const { return refused_a_size && !answered_another_size; }
  bool fails(const Policy& policy) const;
  /// Returns the obstacle's words.
  std::string note(const core::CannotJudge& obstacle);
};

/// The verdict and each gate's status follow from the findings and the policy alone.
core::Value encode(const Report& report, const Policy& policy);

}  // namespace warpvet::verify
