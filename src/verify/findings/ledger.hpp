#pragma once

#include "verify/examining/examiner.hpp"
#include "verify/findings/report.hpp"
#include "verify/planning/shapes.hpp"

namespace warpvet::verify {

/// Turns faults into findings: one for each gate and kind, and one shrunk probe for each cause.
class Ledger {
 public:
  Ledger(Report& report, const Policy& policy, Examiner& examiner, Shapes& shapes)
      : report_(report), policy_(policy), examiner_(examiner), shapes_(shapes) {}

  /// Files the outcome's faults under the gates that own their kinds. Those that `asker` does not own go to `gate` too.
  void file(std::string_view asker, std::string_view gate, const Probe& probe, const Outcome& outcome,
            const Probe& base);

 private:
  bool is_filed(std::string_view gate, Kind kind) const;
  std::size_t find_cause(const Probe& probe, const Outcome& outcome, Kind kind, const Probe& base);

  Report& report_;
  const Policy& policy_;
  Examiner& examiner_;
  Shapes& shapes_;
  std::vector<Probe> simplified_;  ///< For each cause.
};

Cause make_cause(const Probe& probe, const Outcome& outcome, Kind kind);
/// Adds the line that drops a NaN, where the device can tell.
void trace_to_source(Examiner& examiner, Cause& cause);

}  // namespace warpvet::verify
