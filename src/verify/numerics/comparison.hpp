// One result of the candidate beside the reference's, with the yardstick that it is measured by.
#pragma once

#include "verify/model/subject.hpp"
#include "verify/numerics/steps.hpp"
#include "verify/numerics/yardstick.hpp"

namespace warpvet::verify {

/// The reference's runs on one probe. Each is made only when it is asked for.
class ReferenceRuns {
 public:
  virtual ~ReferenceRuns() = default;
  virtual const Probe& probe() const = 0;
  virtual const ProblemInfo& problem() const = 0;
  virtual const Answer& plain() const = 0;
  /// The same result from another variant; empty if the reference cannot run so.
  virtual std::optional<core::Tensor> variant(Variant variant, const Result& expected) = 0;
  /// Why a variant was cut off, if one was. It might have excused the candidate.
  virtual const std::string& lost_variant() const = 0;
  /// The largest magnitude of any intermediate.
  virtual double peak() = 0;
};

/// It starts against the plain reference. After `use_truth` it is against the reference in fp64.
struct Comparison {
  Comparison(ReferenceRuns& runs, const Result& expected, const core::Tensor& actual, const Observations& seen);

  /// `compare`, in the blocks of this result's yardstick.
  Differences between(const core::Tensor& given, const core::Tensor& wanted, CompareOptions options = {}) const;
  /// The weight of a right run of an exact result. A quantised one may stray as far as that run, and no further.
  double exact_weight() const { return steps ? 1 / kAllowedMultiple : 1; }

  /// False if the plain reference overflows or underflows where the truth does not.
  bool use_truth();
  /// Widens the yardstick by the error of this run of the reference, times `weight`.
  void admit(Variant variant, double weight);
  /// Admits each in turn until the candidate passes.
  bool passes_beside(std::initializer_list<Variant> variants, double weight);

  bool passes() const { return yardstick.measure(errors).passes(); }
  /// Whether either side has NaN or Inf where the other does not.
  bool has_mismatch() const { return verify::has_mismatch(merged(errors)); }
  double largest_error() const { return merged(errors).error; }
  /// No rounding or shortcut explains so large an error.
  bool is_gross() const { return largest_error() > yardstick.scale() / 4; }
  /// Indices, flags and quantised values are right or wrong, with no floor of rounding.
  bool is_exact() const { return !core::is_float(plain.dtype) || steps; }
  bool has_subnormal_inputs() const;

  /// The yardstick that the contract gives an exact result.
  double exact_floor() const;

  /// A fault that shows this element, for NaN or Inf on one side.
  Fault fault_at(std::int64_t index) const;
  /// One that shows the worst element, and the size of the error.
  Fault worst_fault() const;

  ReferenceRuns& runs;
  const Probe& probe;
  const Result& expected;
  const core::Tensor& plain;
  const core::Tensor& actual;
  const Observations& seen;
  std::optional<Steps> steps;  ///< Set if the result is quantised. One in fp8 travels as fp32.
  core::DType working;         ///< The coarsest float type that the reference takes or gives.
  core::Tensor truth;
  std::optional<core::Tensor> independent;
  Differences errors;
  Yardstick yardstick;
};

}  // namespace warpvet::verify
