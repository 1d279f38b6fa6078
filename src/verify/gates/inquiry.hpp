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
  /// Signed values, at quick sizes that the kernel accepts.
  const Probe& base() const { return context_.base; }
  /// The same at sizes that fill no tile, if the level has them and the kernel accepts any.
  Probe ragged();
  /// The same at the stated sizes, if the device can run them, or at those that stand for them on the simulator.
  std::optional<Probe> stated() const;
  /// The same again, if they are not the base's and the kernel is sound there. It may take another path at them.
  std::optional<Probe> stated_path();
  /// One for each long sum that the reference makes.
  std::vector<Probe> long_sums() const;
  /// The base in the other mode, if that launches a kernel or reaches an autotuner that the base does not.
  std::optional<Probe> other_mode();
  /// The same, of the stated sizes.
  std::optional<Probe> stated_kernels();
  /// The probe under each further configuration of the autotuners that it reaches, up to a limit.
  std::vector<Probe> other_configs(const Probe& probe);
  /// The probe itself, and then those.
  std::vector<Probe> each_config(const Probe& probe);
  /// The base, after so many calls that no harness is still warming up.
  Probe warmed();

  /// Any fault is this gate's.
  const Outcome& judge(const Probe& probe);
  /// Only faults of the kinds that this gate owns are; wrong values go to CMP-01 or CMP-03.
  const Outcome& observe(const Probe& probe);
  /// Files nothing.
  const Outcome& peek(const Probe& probe);

  /// Whether the level in hand has this one's probes. At the last level, the gate is skipped if not.
  bool reaches(Level level);
  /// The same of one probe, which the contract must promise too.
  bool covers(const Probe& probe);
  void skip(const std::string& reason);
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

}  // namespace warpvet::verify
