// Times both programs at the stated size, and judges every timed answer. docs/timing.md gives the reasons.
#pragma once

#include "verify/examining/trial.hpp"
#include "verify/findings/report.hpp"
#include "verify/model/outcome.hpp"

namespace warpvet::verify {

/// So many calls come before any whose time counts.
inline constexpr int kWarmingCalls = 3;

/// One timed call, in seconds.
struct Lap {
  double inside = 0;   ///< On the word of the process that made it.
  double outside = 0;  ///< From the judge's request to the reply.
};

class TimedSubject : public Subject {
 public:
  /// How long the last run took.
  virtual Lap last_lap() const = 0;
};

/// What stops the timing, if it is not the kernel, throws CannotJudge.
class Timer {
 public:
  Timer(Reference& reference, const Policy& policy, Probe probe, int calls);

  /// `subject` runs the problem's own model. It comes first.
  std::vector<Lap> time_reference(TimedSubject& subject);
  /// Empty if the kernel broke a contract, which is then in the report.
  std::vector<Lap> time_kernel(TimedSubject& subject, Report& report);

 private:
  template <class Rule>
  std::vector<Lap> run_laps(TimedSubject& subject, Rule rule);
  Outcome judge_lap(Trial& trial, Answer& answer);
  bool is_as_close_as_before(const Answer& plain, const Answer& answer) const;
  void remember_errors(const Answer& plain, const Answer& answer);

  Reference& reference_;
  const Policy& policy_;
  int calls_;
  Probe probe_;
  std::string why_dropped_;
  std::map<std::string, double> right_errors_;  ///< The largest of each result, in answers known to be right.
};

}  // namespace warpvet::verify
