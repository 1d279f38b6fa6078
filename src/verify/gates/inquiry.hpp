#pragma once

#include "verify/findings/ledger.hpp"

namespace warpvet::verify {

/// What a gate works with. It asks probes through here, and their faults are filed as it goes.
/// The gate runs once for each level, from the lowest. A probe above the level in hand is put off, and gives no answer.
class Inquiry {
 public:
  struct Context {
    const ProblemInfo& problem;
    const Policy& policy;
    Examiner& examiner;
    Shapes& shapes;
    Ledger& ledger;
    Report& report;
    Probe base;
    bool fail_fast;
    Level level;
  };

  Inquiry(const Context& context, std::string_view gate) : context_(context), gate_(gate) {}

  const ProblemInfo& problem() const { return context_.problem; }
  Shapes& shapes() const { return context_.shapes; }
  Examiner& examiner() const { return context_.examiner; }
  /// Signed values, at quick sizes that the kernel accepts.
  const Probe& base() const { return context_.base; }
  /// The same at sizes that fill no tile, if the level has them and the kernel accepts any.
  Probe ragged();
  /// The smallest sizes, or the base's if the kernel does not take those.
  const Sizes& least_sizes();
  /// The base at the stated sizes, if the device can run them, or at those that stand for them on the simulator.
  std::optional<Probe> stated() const;
  /// The same again, if they are not the base's and the kernel is sound there. It may take another path at them.
  std::optional<Probe> stated_path();
  /// One for each long sum that the reference makes.
  std::vector<Probe> long_sums() const;
  /// The base in the other mode, if that launches a kernel or reaches an autotuner that the base does not.
  std::optional<Probe> other_mode();
  /// The same if it is eval mode, in which no result is random.
  std::optional<Probe> eval_kernels();
  /// The same, of the stated sizes.
  std::optional<Probe> stated_kernels();
  /// The probe under each further configuration of the autotuners that it reaches, up to a limit.
  std::vector<Probe> other_configs(const Probe& probe);
  /// The probe itself, and then those.
  std::vector<Probe> each_config(const Probe& probe);
  /// The base with a backward pass, if the kernel has one.
  std::optional<Probe> backward();
  /// The base with each edge case of its integer inputs and masks, if the level has them.
  std::vector<Probe> integer_cases();
  /// The base with another value for each float argument, if the level has them.
  std::vector<Probe> argument_cases();
  /// The base, after so many calls that no harness is still warming up.
  Probe warmed();

  /// Whether the kernel is right on the probe, and does not leave it to PyTorch.
  bool runs_own_code(const Probe& probe);

  /// Any fault is this gate's.
  const Outcome& judge(const Probe& probe);
  /// The same, whatever the level of these values. A fault that holds of ordinary values too is of the probe's level.
  const Outcome& judge_with(const Probe& probe, const Values& values);
  /// Only faults of the kinds that this gate owns are; wrong values go to CMP-01 or CMP-03.
  const Outcome& observe(const Probe& probe);
  /// As `judge`, for a size at which a kernel may be too slow to run or to compile. That is no finding.
  const Outcome& judge_if_quick(const Probe& probe);
  /// Whether the base is, for a gate that builds on it there. What is wrong goes to CMP-03.
  bool is_right_at(const Sizes& sizes);
  /// Files nothing.
  const Outcome& peek(const Probe& probe);

  /// Whether the level in hand has this one's probes. At the last level, the gate is skipped if not.
  bool reaches(Level level);
  /// The same of one probe, which the contract must promise too.
  bool covers(const Probe& probe);
  bool is_last_level() const { return context_.level == context_.policy.level(); }
  /// Under --fail-fast, once the kernel has failed.
  bool is_over() const { return context_.fail_fast && context_.report.fails(context_.policy); }
  void skip(const std::string& reason);
  /// The report says it once.
  void note(const std::string& text);
  /// False, with the reason recorded, on a device that runs no GPU kernels.
  bool needs_gpu();

 private:
  const Outcome& ask(const Probe& probe, std::string_view filed_under, bool any_answer_counts);
  void count(const Probe& probe, const Outcome& outcome, bool any_answer_counts);
  bool reaches_more(const Probe& probe);

  const Context& context_;
  std::string_view gate_;
  std::vector<Probe> asked_;
  int lost_processes_ = 0;
  int wrong_values_ = 0;
};

/// With values that the kernel has never seen, and so cannot have kept an answer for.
Probe traced(const Probe& probe);

}  // namespace warpvet::verify
