#include "verify/numerics/diagnoses.hpp"

#include <array>

#include "core/float_format.hpp"

namespace warpvet::verify {
namespace {

using core::DType;

/// The first row of a table that applies decides.
struct Diagnosis {
  bool (*applies)(Comparison&);
  std::variant<Kind, std::string_view> conclusion;  ///< A kind of fault, or the reason to skip the probe.
};

// A run that imitates a known shortcut has about the kernel's own error, so it needs less slack than a witness.
constexpr double kImitationWeight = 0.5;
// A branch that flips there may flip in the kernel too, and little more is allowed.
constexpr double kTf32JitterWeight = 1.5 / kAllowedMultiple;
constexpr std::size_t kFlipsForAWrongIndex = 16;
constexpr double kLargestHalfCastError = 0x1p-5;
// What is left between the kernel and a substitution that reproduces its error, as a share of that error.
constexpr double kResidue = 1.0 / 8;

bool always(Comparison& /*one*/) { return true; }
bool is_unstable(Comparison& one) { return one.yardstick.too_unstable_for(one.errors); }
bool uses_tf32(const Comparison& one) { return one.working == DType::f32 && one.seen.tf32; }

bool is_like_tf32(Comparison& one) {
  return uses_tf32(one) && one.passes_beside({Variant::tf32_truncated, Variant::tf32_rounded}, kImitationWeight);
}

/// `is_like_tf32` has put the error of the runs in TF32 into the yardstick.
bool is_unstable_in_tf32(Comparison& one) { return uses_tf32(one) && is_unstable(one); }

/// Those two runs round other operands than a kernel that mixes TF32 with fp32, so they decide its near ties by luck.
bool passes_beside_tf32_jitter(Comparison& one) {
  using enum Variant;
  return one.passes_beside({tf32_up, tf32_down, tf32_again_up, tf32_again_down, tf32_last_up, tf32_last_down},
                           kTf32JitterWeight);
}

/// Among many near ties, there may be one that every run has left alone.
bool branches_like_tf32(Comparison& one) {
  if (!uses_tf32(one)) return false;
  const std::size_t before = one.yardstick.count_wrong_blocks(one.errors);
  return passes_beside_tf32_jitter(one) || kFlipsForAWrongIndex * one.yardstick.count_wrong_blocks(one.errors) < before;
}

/// A convolution by FFT, for one, spreads a planted NaN over elements that do not depend on it.
bool is_hidden_by_plant(Comparison& one) {
  return one.probe.plant && !one.is_gross() && one.yardstick.is_blind_to(one.errors);
}

bool is_like_flushing(Comparison& one) {
  if (!one.has_subnormal_inputs()) return false;
  one.yardstick.raise_floor(core::format_of(DType::f32).smallest_normal);
  return one.passes() || one.passes_beside({Variant::flushed}, kImitationWeight);
}

bool is_like_half(const Comparison& one) {
  return one.working == DType::f32 && one.largest_error() <= kLargestHalfCastError * one.yardstick.scale();
}

bool casts_to_half(Comparison& one) { return is_like_half(one) && one.seen.narrowing; }
bool may_cast_to_half(Comparison& one) { return is_like_half(one) && one.seen.narrowing_somewhere; }

/// The kernel is as near to this run of the reference as a right one would be to the truth.
bool is_reproduced_by(Comparison& one, Variant substitution) {
  const auto substituted = one.runs.variant(substitution, one.expected);
  if (!substituted) return false;
  Yardstick yardstick = one.yardstick;
  yardstick.admit(one.between(*substituted, one.truth), kResidue / kAllowedMultiple);
  return !yardstick.rejects(one.between(one.actual, *substituted));
}

bool is_like_approximation(Comparison& one) {
  using enum Variant;
  if (!one.runs.problem().transcendental) return false;
  if (one.passes_beside({functions_scattered, functions_biased}, kImitationWeight)) return true;
  if (one.seen.approximate_tanh && one.passes_beside({tanh_scattered, tanh_biased}, kImitationWeight)) return true;
  return std::ranges::any_of(std::array{gelu_tanh, gelu_sigmoid, gelu_erf},
                             [&](Variant form) { return is_reproduced_by(one, form); });
}

/// Each may explain only some blocks. `branches_like_tf32` has put its runs' error into the yardstick.
bool approximates_and_branches_like_tf32(Comparison& one) { return uses_tf32(one) && is_like_approximation(one); }

bool nears_overflow(Comparison& one) {
  return !one.probe.plant && one.runs.peak() > core::format_of(one.working).largest / 4;
}

bool is_gradient(Comparison& one) { return one.expected.label.starts_with("grad"); }

bool loses_small_terms(Comparison& one) {
  return one.probe.values.pattern == Pattern::half_total && one.probe.values.scale != 0 && one.working == DType::f16;
}

bool has_unstable_nonfinites(Comparison& one) {
  using enum Variant;
  const auto differs = [&](Variant variant) {
    const auto witness = one.runs.variant(variant, one.expected);
    return witness && has_mismatch(merged(compare(*witness, one.truth)));
  };
  return !one.probe.plant && ((core::is_half(one.working) && differs(rounded_operands)) || differs(jitter_up) ||
                              differs(jitter_down) || differs(sum_forward));
}

/// Where a right run takes another branch, the kernel may take a third, so its error there is forgiven.
bool differs_only_at_ties(Comparison& one) {
  for (std::size_t i = 0; i < one.errors.size(); ++i)
    one.errors[i].error *= one.yardstick.at(i) == one.exact_floor() ? 1 : 0;
  return one.passes();
}

/// Where right runs take many branches differently, a few more that they all happened to take alike prove nothing.
bool flips_far_less_than_right_runs(Comparison& one) {
  std::size_t flipped = 0;
  for (std::size_t i = 0; i < one.errors.size(); ++i) flipped += one.yardstick.at(i) != one.exact_floor() ? 1 : 0;
  const std::size_t wrong = one.yardstick.count_wrong_blocks(one.errors);
  return one.runs.problem().arithmetic && kFlipsForAWrongIndex * wrong <= flipped;
}

bool chooses_like_tf32(Comparison& one) {
  return one.runs.problem().arithmetic && one.seen.tf32 &&
         (one.passes_beside({Variant::tf32_truncated, Variant::tf32_rounded}, 1) || differs_only_at_ties(one) ||
          passes_beside_tf32_jitter(one) || differs_only_at_ties(one));
}

bool chooses_like_flushing(Comparison& one) {
  return one.has_subnormal_inputs() && (one.passes_beside({Variant::flushed}, 1) || differs_only_at_ties(one));
}

/// A quantised result gets that benefit only where it is one step further off than the right runs.
bool strays_by_few_single_steps(Comparison& one) {
  for (std::size_t i = 0; i < one.errors.size(); ++i) {
    const double allowed = kAllowedMultiple * one.yardstick.at(i);
    if (one.errors[i].error > allowed + one.steps.value_or(Steps{}).at(one.errors[i].scale + allowed)) return false;
  }
  return flips_far_less_than_right_runs(one);
}

bool passes_with_coarse_values(Comparison& one) {
  return one.passes_beside({Variant::coarse_steps_up, Variant::coarse_steps_down}, one.exact_weight());
}

bool quantises_like_tf32(Comparison& one) { return one.seen.tf32 && passes_with_coarse_values(one); }

bool quantises_like_approximation(Comparison& one) {
  return is_like_approximation(one) || (one.seen.approximate_tanh && passes_with_coarse_values(one));
}

constexpr std::string_view kNearOverflow = "an intermediate of the reference nears overflow";

// Causes that were seen in the kernel's code come before those that are only guessed from the error's size.
const auto kErrorDiagnoses = std::to_array<Diagnosis>({
    {is_unstable, "the reference is unstable on these inputs"},
    {is_like_tf32, Kind::tf32},
    {is_unstable_in_tf32, "in TF32 the reference is unstable on these inputs"},
    {is_hidden_by_plant, "the reference spreads the planted value, which hides its own error"},
    {is_like_flushing, Kind::flush_to_zero},
    {casts_to_half, Kind::half_cast},
    {is_like_approximation, Kind::approximation},
    {may_cast_to_half, Kind::half_cast},
    {branches_like_tf32, Kind::tf32},
    {approximates_and_branches_like_tf32, Kind::approximation},
    {nears_overflow, kNearOverflow},
    {is_gradient, Kind::wrong_gradient},
    {loses_small_terms, Kind::half_total},
    {always, Kind::wrong_value},
});

const auto kExactDiagnoses = std::to_array<Diagnosis>({
    {chooses_like_tf32, Kind::tf32},
    {chooses_like_flushing, Kind::flush_to_zero},
    {flips_far_less_than_right_runs, "rounding decides many of the reference's indices"},
    {always, Kind::wrong_value},
});

const auto kQuantisedDiagnoses = std::to_array<Diagnosis>({
    {quantises_like_tf32, Kind::tf32},
    {chooses_like_flushing, Kind::flush_to_zero},
    {strays_by_few_single_steps, "rounding decides many of the reference's quantised values"},
    {quantises_like_approximation, Kind::approximation},
    {nears_overflow, kNearOverflow},
    {always, Kind::wrong_value},
});

const auto kNonfiniteExcuses = std::to_array<Diagnosis>({
    {nears_overflow, kNearOverflow},
    {has_unstable_nonfinites, "rounding decides where the reference has NaN or Inf"},
});

/// The fault's words are worked out beforehand, since a row may widen the yardstick.
std::optional<ValueVerdict> diagnose(std::span<const Diagnosis> table, Comparison& one, Fault fault) {
  const auto row = std::ranges::find_if(table, [&](const Diagnosis& diagnosis) { return diagnosis.applies(one); });
  if (row == table.end()) return std::nullopt;
  if (const Kind* kind = std::get_if<Kind>(&row->conclusion)) {
    fault.kind = *kind;
    return ValueVerdict{.faults = {std::move(fault)}, .counts = true};
  }
  return ValueVerdict{.skipped = std::string(std::get<std::string_view>(row->conclusion))};
}

}  // namespace

ValueVerdict diagnose_error(Comparison& comparison) {
  return diagnose(kErrorDiagnoses, comparison, comparison.worst_fault()).value_or(ValueVerdict{});
}

std::optional<ValueVerdict> diagnose_tf32(Comparison& comparison) {
  if (comparison.is_exact()) return std::nullopt;
  const Yardstick before = comparison.yardstick;
  auto verdict = diagnose(std::array{Diagnosis{is_like_tf32, Kind::tf32}}, comparison, comparison.worst_fault());
  if (!verdict) comparison.yardstick = before;
  return verdict;
}

std::optional<ValueVerdict> diagnose_exact(Comparison& comparison) {
  const ProblemInfo& problem = comparison.runs.problem();
  const bool branches = problem.sorts || (problem.arithmetic && !comparison.steps);
  if (branches && differs_only_at_ties(comparison)) return std::nullopt;
  if (comparison.steps) return diagnose(kQuantisedDiagnoses, comparison, comparison.worst_fault());
  return diagnose(kExactDiagnoses, comparison, comparison.worst_fault());
}

std::optional<ValueVerdict> diagnose_ties(Comparison& comparison) {
  using enum Variant;
  if (comparison.probe.values.pattern != Pattern::halves || comparison.passes()) return std::nullopt;
  for (const auto& [rule, words] : {std::pair{halves_away, "away from zero"},
                                    {halves_up, "up"},
                                    {halves_even, "to the even number"},
                                    {halves_down, "down"},
                                    {halves_inward, "towards zero"}}) {
    const auto rounded = comparison.runs.variant(rule, comparison.expected);
    if (!rounded || merged(compare(comparison.actual, *rounded)).error >= kResidue * comparison.largest_error())
      continue;
    Fault fault = comparison.fault_at(merged(comparison.errors).worst);
    fault.kind = Kind::wrong_tie;
    fault.detail += std::string("; its result is that of rounding halves ") + words;
    if (!core::is_float(comparison.plain.dtype)) fault.lifted_by = "int_tolerance=1";
    return ValueVerdict{.faults = {std::move(fault)}, .counts = true};
  }
  return std::nullopt;
}

ValueVerdict diagnose_nonfinite(Comparison& comparison) {
  if (auto excused = diagnose(kNonfiniteExcuses, comparison, {})) return *excused;
  const bool planted_inf = comparison.probe.plant && comparison.probe.plant->value != Special::nan;
  // In the order of core::Mismatch.
  const std::array kinds = {planted_inf ? Kind::nonfinite_swap : Kind::lost_nan, Kind::wrong_inf, Kind::new_nonfinite,
                            Kind::nonfinite_swap};
  const core::Difference all = merged(comparison.errors);
  ValueVerdict verdict{.counts = true};
  for (int mismatch = 0; mismatch < core::kMismatchCount; ++mismatch) {
    const std::int64_t first = all.first[mismatch];
    if (first >= 0) verdict.faults.emplace_back(comparison.fault_at(first)).kind = kinds[mismatch];
  }
  return verdict;
}

}  // namespace warpvet::verify
