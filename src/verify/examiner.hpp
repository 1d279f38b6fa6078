#pragma once

#include <deque>

#include "verify/outcome.hpp"
#include "verify/trial.hpp"

namespace warpvet::verify {

/// Puts probes to the candidate, and remembers what they showed.
class Examiner {
 public:
  Examiner(Reference& reference, Subject& subject, bool thorough = false)
      : reference_(reference), subject_(subject), thorough_(thorough) {}

  /// The reference stays valid as long as the examiner.
  const Outcome& examine(const Probe& probe);
  bool has_examined(const Probe& probe) const;
  /// Asks a candidate that remembers no earlier call.
  Outcome examine_afresh(const Probe& probe);
  /// Empty if the reference cannot run.
  std::optional<StockResult> stock_test(const Probe& probe);
  /// Asks the simulator which instruction drops the probe's NaN.
  std::optional<Fault> locate_lost_nan(const Probe& probe);

 private:
  Outcome run(const Probe& probe);
  void run_mismatched(Trial& trial, Outcome& outcome);
  void judge_answer(Trial& trial, const Answer& answer, Outcome& outcome);
  void doubt_half_total(const Probe& probe, Outcome& outcome);
  bool may_refuse(Trial& trial, const Failure& failure);

  Reference& reference_;
  Subject& subject_;
  bool thorough_;
  std::deque<std::pair<Probe, Outcome>> known_;
  Probe last_probe_;
  Answer last_answer_;
};

}  // namespace warpvet::verify
