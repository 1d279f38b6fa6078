#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "verify/examining/trial.hpp"
#include "verify/model/outcome.hpp"

namespace warpvet::verify {

struct Sides {
  Reference& reference;
  Subject& subject;
};

/// Starts the same problem and kernel on the simulator.
using OpenSimulator = std::function<Sides()>;

/// Puts probes to the candidate, and remembers what they showed.
class Examiner {
 public:
  /// It comes to expect TF32 only if `allowed` does, and only once a probe has shown it.
  Examiner(Reference& reference, Subject& subject, OpenSimulator open_simulator = {}, Economy allowed = {})
      : reference_(reference), subject_(subject), open_simulator_(std::move(open_simulator)), allowed_(allowed) {}

  /// A probe is run only once. Its outcome stays valid as long as the examiner.
  const Outcome& examine(const Probe& probe);
  bool has_examined(const Probe& probe) const;
  /// Whether a probe that meets the condition was answered, and could have shown a wrong answer.
  bool has_counted(const std::function<bool(const Probe&)>& condition) const;
  EdgeCases edge_cases(const Probe& probe) { return reference_.edge_cases(probe); }
  /// Runs it even if it has been run, and keeps nothing.
  Outcome run(const Probe& probe);
  /// The same, of a candidate that remembers no earlier call.
  Outcome examine_afresh(const Probe& probe);
  /// Puts the probe to the simulator, in place of a GPU. Null if the kernel cannot run there.
  const Outcome* simulate(const Probe& probe);
  /// Empty if the reference cannot run.
  std::optional<StockResult> stock_test(const Probe& probe);
  /// Asks the simulator for the instruction that drops the NaN, or else for the store of the fault's element.
  std::optional<Fault> locate(const Probe& probe, const Fault& fault);
  /// Whether a hollow call at the stated sizes ends in the exception that this probe gave, at the same line. Then
  /// neither the probe's sizes nor the call's lack of values is its cause.
  bool raises_at_stated_sizes(const Probe& probe, const SourceLine& line, const std::string& message);

  // The steps that a scenario's procedure is made of.
  Trial begin_trial(const Probe& probe);
  /// Runs the candidate, and judges how it behaved. Empty if it gave no results that can be judged.
  std::optional<Answer> ask(Trial& trial, Outcome& outcome);
  const ProblemInfo& problem() { return reference_.problem(); }
  const LineCoverage& coverage() const { return subject_.coverage; }
  Footprint footprint(const Sizes& sizes) { return reference_.footprint(sizes); }
  void judge_values(Trial& trial, const Answer& answer, Outcome& outcome);

 private:
  Outcome run_once(const Probe& probe);
  bool is_near_tie_in_gradient(const Probe& probe, const Outcome& outcome);
  void doubt_half_total(const Probe& probe, Outcome& outcome);
  bool may_refuse(Trial& trial, const Failure& failure);

  Reference& reference_;
  Subject& subject_;
  OpenSimulator open_simulator_;  ///< Empty once the simulator has been found unable to run the kernel.
  std::unique_ptr<Examiner> simulated_;
  Economy allowed_;
  std::deque<std::pair<Probe, Outcome>> known_;
  std::map<bool, std::optional<Failure>> stated_failures_;  ///< Of those hollow calls, by Probe::train.
  bool last_was_hollow_ = false;
  Probe last_probe_;
  Answer last_answer_;  ///< The reference's answer to `last_probe_`, which serves as a decoy.
};

/// If the reference gives nothing to compare with, the outcome is skipped for that reason.
bool has_expected_answer(const Trial& trial, Outcome& outcome);

}  // namespace warpvet::verify
