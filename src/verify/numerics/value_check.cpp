#include "verify/numerics/value_check.hpp"

#include "verify/numerics/witnesses.hpp"

namespace warpvet::verify {
namespace {

// As shares of the largest value. One misplaced term of an ordinary gradient is about as large as the others.
constexpr double kJumpOfOutput = 1.0 / 8;
constexpr double kJumpOfGradient = 2;

/// Empty if the values are right.
std::optional<ValueVerdict> find_error(Comparison& one, const Economy& economy) {
  // Most right answers are within rounding of the plain reference, and need no fp64 run.
  const bool near = !one.has_mismatch() && one.yardstick.measure(one.errors).multiple <= kAllowedMultiple - 1;
  if (near && !economy.thorough) return std::nullopt;
  if (!one.use_truth()) return ValueVerdict{.skipped = "the reference overflows or underflows"};
  if (one.has_mismatch()) return diagnose_nonfinite(one);
  if (auto ties = diagnose_ties(one)) return ties;
  if (economy.thorough) admit_all_witnesses(one);
  if (one.passes()) return std::nullopt;
  if (auto tf32 = economy.expects_tf32 ? diagnose_tf32(one) : std::nullopt) return tf32;
  if (passes_beside_witnesses(one)) return std::nullopt;
  return one.is_exact() ? diagnose_exact(one) : diagnose_error(one);
}

bool rejects_lazy_answers(const Comparison& one, const std::vector<core::Tensor>& decoys) {
  const auto rejected = [&](const core::Tensor& decoy) { return one.yardstick.rejects(one.between(decoy, one.truth)); };
  return one.yardstick.rejects_zeros() && std::ranges::all_of(decoys, rejected);
}

}  // namespace

ValueVerdict check_values(Comparison comparison, const std::vector<core::Tensor>& decoys, const Economy& economy) {
  const std::optional<ValueVerdict> error = find_error(comparison, economy);
  ValueVerdict verdict = error ? *error : ValueVerdict{.counts = rejects_lazy_answers(comparison, decoys)};
  verdict.multiple = comparison.yardstick.measure(comparison.errors).multiple;
  const double share = comparison.expected.label.starts_with("grad") ? kJumpOfGradient : kJumpOfOutput;
  verdict.jumps = comparison.largest_error() > share * comparison.yardstick.scale();
  const std::string& lost = comparison.runs.lost_variant();
  if (verdict.faults.empty() || lost.empty() || comparison.is_gross()) return verdict;
  return {.skipped = "the reference could not be run in every way that is needed: " + lost};
}

}  // namespace warpvet::verify
