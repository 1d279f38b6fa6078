#pragma once

#include "verify/findings/grading.hpp"
#include "verify/findings/report.hpp"

namespace warpvet::verify {

/// Turns faults into findings: one for each gate and kind, and one shrunk probe for each cause.
class Ledger {
 public:
  Ledger(Report& report, const Policy& policy, Reference& reference, Examiner& examiner, Shapes& shapes)
      : report_(report),
        policy_(policy),
        reference_(reference),
        examiner_(examiner),
        shapes_(shapes),
        grader_(reference, examiner, shapes) {}

  /// Files the outcome's faults under the gates that own their kinds. Those that `asker` does not own go to `gate` too.
  /// A fault above `ceiling` is left for the turn of its own level.
  void file(std::string_view asker, std::string_view gate, const Probe& probe, const Outcome& outcome,
            const Probe& base, Level ceiling);
  bool is_filed(std::string_view gate, Kind kind) const;

 private:
  std::vector<std::string_view> gates_for(std::string_view asker, std::string_view gate, const Outcome& outcome,
                                          Kind kind) const;
  std::size_t find_cause(const Probe& probe, const Outcome& outcome, Kind kind, const Probe& base, Level level,
                         bool fails);

  Report& report_;
  const Policy& policy_;
  Reference& reference_;
  Examiner& examiner_;
  Shapes& shapes_;
  Grader grader_;
  std::vector<Probe> simplified_;  ///< For each cause.
};

Cause make_cause(const Probe& probe, const Outcome& outcome, Kind kind);
/// Adds the line of the kernel that causes it, where the device can tell.
void trace_to_source(Examiner& examiner, Cause& cause);

}  // namespace warpvet::verify
