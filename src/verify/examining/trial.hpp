#pragma once

#include <map>

#include "verify/numerics/value_check.hpp"
#include "verify/planning/weights.hpp"

namespace warpvet::verify {

/// One probe in progress: the reference's runs, each made only when it is needed, and the candidate's.
class Trial final : public ReferenceRuns {
 public:
  /// Runs the plain reference, and builds the candidate's model.
  Trial(Reference& reference, Subject& subject, Probe probe, Economy economy = {});

  const Probe& probe() const override { return probe_; }
  const ProblemInfo& problem() const override { return reference_.problem(); }
  const Answer& plain() const override { return plain_; }
  std::optional<core::Tensor> variant(Variant variant, const Result& expected) override;
  const std::string& lost_variant() const override { return lost_variant_; }
  double peak() override { return run_reference(Variant::survey).seen.peak; }

  const Economy& economy() const { return economy_; }
  const ScenarioInfo& scenario() const { return problem().scenario(probe_.scenario); }
  const Pairing& pairing() const { return pairing_; }
  const std::string& slot_name(int slot) const { return blueprint_.slots[slot].name; }
  /// A new run of the reference, which nothing keeps.
  Answer run_reference(Variant variant);

  /// The truth, with other values in this slot of the reference's.
  Answer run_refilled(int slot);
  /// From now on both sides seed PyTorch's generator by this number just before the call.
  void use_draw(int draw);
  /// Runs the plain reference again, as after `use_draw`.
  void run_plain();

  /// A new run of the candidate.
  Answer attempt(Conditions conditions = {});
  /// From now on the reference breaks ties as this answer does, wherever PyTorch allows that.
  void follow_ties(const Answer& answer);
  /// Large inputs make room for the truth once the candidate has run.
  void release_large_inputs();

 private:
  /// The reference's weights under the candidate's names. Its slots then describe what it will hold.
  std::vector<Input> copy_weights(std::vector<Slot>& candidate);

  Reference& reference_;
  Subject& subject_;
  Probe probe_;
  Economy economy_;
  bool has_answered_ = false;
  Blueprint blueprint_;
  std::optional<Failure> build_failure_;
  Pairing pairing_;
  Setups setups_;
  std::vector<int> counters_;  ///< The candidate's integer slots that are nothing of the reference's.
  Answer plain_;
  std::map<Variant, Answer> variants_;
  std::string lost_variant_;
};

}  // namespace warpvet::verify
