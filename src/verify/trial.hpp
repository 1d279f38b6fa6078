#pragma once

#include <map>

#include "verify/weights.hpp"

namespace warpvet::verify {

/// One probe in progress: the reference's runs, each made only when it is needed, and the candidate's.
class Trial {
 public:
  /// Runs the plain reference, and builds the candidate's model.
  Trial(Reference& reference, Subject& subject, Probe probe, bool thorough = false);

  const Probe& probe() const { return probe_; }
  /// Whether to take in every right run even when fewer would pass the answer, so that its multiple is the true one.
  bool is_thorough() const { return thorough_; }
  const Problem& problem() const { return reference_.problem(); }
  const Pairing& pairing() const { return pairing_; }
  const std::string& slot_name(int slot) const { return blueprint_.slots[slot].name; }

  const Answer& plain() const { return plain_; }
  /// A result of another variant; empty if the reference cannot run so.
  std::optional<core::Tensor> variant(Variant variant, const Result& expected);
  /// Why a variant was cut off, if one was. It might have excused the candidate.
  const std::string& lost_variant() const { return lost_variant_; }
  /// A new run of the reference, which nothing keeps.
  Answer run_reference(Variant variant);
  /// The largest magnitude of the same result on signed inputs of unit size.
  double unit_scale(const Result& expected);

  Answer attempt(Conditions conditions = {});
  /// Large inputs make room for the truth once the candidate has run.
  void release_large_inputs();

 private:
  void run_plain();

  Reference& reference_;
  Subject& subject_;
  Probe probe_;
  bool thorough_;
  Blueprint blueprint_;
  std::optional<Failure> build_failure_;
  Pairing pairing_;
  Setups setups_;
  Answer plain_;
  std::map<Variant, Answer> variants_;
  std::string lost_variant_;
};

const Result* find_result(const Answer& answer, const std::string& label);

}  // namespace warpvet::verify
