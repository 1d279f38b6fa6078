#include "verify/value_check.hpp"

#include "core/float_format.hpp"
#include "core/text.hpp"
#include "verify/yardstick.hpp"

namespace warpvet::verify {
namespace {

using core::cat;
using core::DType;
using core::show_number;
using core::Tensor;

// Jitter moves values by 16 roundings, to flip every branch that a right kernel could, and stands for three.
constexpr double kJitterWeight = 3.0 / 16;
// A run that imitates a known shortcut has about the kernel's own error, so it needs less slack.
constexpr double kImitationWeight = 0.5;
constexpr double kLargestHalfCastError = 0x1p-5;
constexpr double kLargestApproximation = 1e-3;
constexpr double kGrossError = 0.25;

class ValueCheck {
 public:
  ValueCheck(Trial& trial, const Result& expected, const Tensor& actual, const Observations& seen,
             const std::vector<Tensor>& decoys)
      : trial_(trial),
        probe_(trial.probe()),
        expected_(expected),
        plain_(expected.tensor.value()),
        actual_(actual),
        seen_(seen),
        decoys_(decoys),
        working_(working_type()),
        truth_(plain_),
        errors_(compare(actual, plain_)),
        yardstick_(floor()) {}

  ValueVerdict decide() && {
    ValueVerdict verdict = climb();
    verdict.multiple = yardstick_.measure(errors_).multiple;
    if (verdict.faults.empty() || trial_.lost_variant().empty() || is_gross()) return verdict;
    return skip("the reference could not be run in every way that is needed: " + trial_.lost_variant());
  }

 private:
  ValueVerdict climb() {
    // Most right answers are within rounding of the plain reference, and need no fp64 run.
    const bool near = !has_mismatch(merged(errors_)) && yardstick_.measure(errors_).multiple <= kAllowedMultiple - 1;
    if (near && !trial_.is_thorough()) return pass();
    truth_ = trial_.variant(Variant::truth, expected_).value_or(plain_);
    const Differences plain_errors = compare(plain_, truth_);
    if (!probe_.plant && has_mismatch(merged(plain_errors))) return skip("the reference overflows or underflows");
    compare_with_truth();
    yardstick_ = floor();
    yardstick_.admit(plain_errors);

    if (has_mismatch(merged(errors_))) return judge_nonfinite();
    if (trial_.is_thorough()) admit_all_right_runs();
    if (passes() || passes_beside_right_runs()) return pass();
    if (!core::is_float(plain_.dtype)) return judge_indices();
    if (yardstick_.too_unstable_for(errors_)) return skip("the reference is unstable on these inputs");
    return name_the_error();
  }

  /// The coarsest float type that the reference takes or gives.
  DType working_type() const {
    DType type = core::is_float(plain_.dtype) ? plain_.dtype : DType::f64;
    for (const Input& input : trial_.plain().inputs) {
      if (core::is_float(input.tensor.dtype)) type = std::max(type, input.tensor.dtype);
    }
    return std::max(type, probe_.dtype.value_or(type));
  }

  bool subnormal_probe() const { return probe_.values.scale < core::format_of(DType::f32).smallest_normal; }

  Yardstick floor() const {
    if (!core::is_float(plain_.dtype)) return {errors_, 0, 0};
    const core::FloatFormat format = core::format_of(working_);
    // On this probe, an fp32 total may at worst lose a sixteenth of each small term.
    if (probe_.values.pattern == Pattern::half_total)
      return {errors_, 0x1p-4 / kAllowedMultiple, format.smallest_normal};
    const bool gradual = working_ == DType::f16 || subnormal_probe();
    return {errors_, format.roundoff * (core::is_half(working_) ? 1 : 4),
            gradual ? format.smallest_subnormal() : format.smallest_normal};
  }

  void compare_with_truth() {
    errors_ = compare(actual_, truth_, {.alternates = {&plain_}});
    if (!probe_.plant || !has_mismatch(merged(errors_))) return;
    independent_ = trial_.variant(Variant::independent, expected_);
    if (independent_) errors_ = compare(actual_, truth_, {.alternates = {&plain_, &*independent_}});
  }

  bool is_gross() const { return merged(errors_).error > kGrossError * yardstick_.scale(); }
  bool passes() const { return yardstick_.measure(errors_).passes(); }

  bool passes_beside(std::initializer_list<Variant> variants, double weight) {
    return std::ranges::any_of(variants, [&](Variant variant) {
      const auto witness = trial_.variant(variant, expected_);
      if (witness) yardstick_.admit(compare(*witness, truth_), weight);
      return !admitting_all_ && passes();
    });
  }

  bool passes_beside_right_runs() {
    using enum Variant;
    const bool exact = !core::is_float(plain_.dtype);
    if (exact && !trial_.problem().arithmetic) return false;
    if (core::is_half(working_) && passes_beside({rounded_operands}, 1)) return true;
    // Fed a half type, these run in fp32 as a kernel does inside, so they move an input far less than its own rounding.
    const double weight = exact ? 1 : kJitterWeight;
    return passes_beside({jitter_up, jitter_down}, weight) ||
           passes_beside({sum_forward, sum_reversed, sum_in_lanes, sum_typical}, 1) ||
           passes_beside({jitter_again, jitter_once_more}, weight) ||
           (terms_may_round() && passes_beside({rounded_terms}, 1));
  }

  /// The terms of a product are exact on the patterns that are made to show a poor total.
  bool terms_may_round() const {
    using enum Pattern;
    const Pattern pattern = probe_.values.pattern;
    return core::is_half(working_) && trial_.problem().products &&
           (pattern == native || pattern == normal || pattern == uniform || pattern == uneven);
  }

  void admit_all_right_runs() {
    admitting_all_ = true;
    passes_beside_right_runs();
    admitting_all_ = false;
  }

  ValueVerdict judge_indices() {
    const std::size_t block = yardstick_.measure(errors_).block;
    if (trial_.problem().arithmetic) {
      // Where a right run takes another branch, the kernel may take a third.
      const auto settle = [&] {
        for (std::size_t i = 0; i < errors_.size(); ++i) errors_[i].error *= yardstick_.at(i) == 0 ? 1 : 0;
        return passes();
      };
      if (settle()) return pass();
      const std::string detail = show_element(errors_[yardstick_.measure(errors_).block].worst);
      if (seen_.tf32 && (passes_beside({Variant::tf32_truncated, Variant::tf32_rounded}, 1) || settle())) {
        return fail(Kind::tf32, detail);
      }
      return fail(Kind::wrong_value, detail);
    }
    return fail(Kind::wrong_value, show_element(errors_[block].worst));
  }

  ValueVerdict name_the_error() {
    const std::string detail = show_error();
    const double error = merged(errors_).error;
    const bool single = working_ == DType::f32;
    if (single && seen_.tf32) {
      if (passes_beside({Variant::tf32_truncated, Variant::tf32_rounded}, kImitationWeight)) {
        return fail(Kind::tf32, detail);
      }
      if (yardstick_.too_unstable_for(errors_)) return skip("in TF32 the reference is unstable on these inputs");
    }
    // A convolution by FFT, for one, spreads a planted NaN over elements that do not depend on it.
    if (probe_.plant && !is_gross() && yardstick_.is_blind_to(errors_)) {
      return skip("the reference spreads the planted value, which hides its own error");
    }
    if (subnormal_probe()) {
      yardstick_.raise_floor(core::format_of(DType::f32).smallest_normal);
      if (passes() || passes_beside({Variant::flushed}, kImitationWeight)) return fail(Kind::flush_to_zero, detail);
    }
    const bool like_half = single && error <= kLargestHalfCastError * yardstick_.scale();
    if (like_half && seen_.narrowing) return fail(Kind::half_cast, detail);
    if (trial_.problem().transcendental && (error <= kLargestApproximation * yardstick_.scale() ||
                                            error <= kLargestApproximation * trial_.unit_scale(expected_))) {
      return fail(Kind::approximation, detail);
    }
    if (like_half && seen_.narrowing_somewhere) return fail(Kind::half_cast, detail);
    if (nears_overflow()) return skip("an intermediate of the reference nears overflow");
    if (expected_.label.starts_with("grad")) return fail(Kind::wrong_gradient, detail);
    const bool total =
        probe_.values.pattern == Pattern::half_total && probe_.values.scale != 0 && working_ == DType::f16;
    return fail(total ? Kind::half_total : Kind::wrong_value, detail);
  }

  ValueVerdict judge_nonfinite() {
    if (!probe_.plant) {
      if (nears_overflow()) return skip("an intermediate of the reference nears overflow");
      if (nonfinite_values_are_unstable()) return skip("rounding decides where the reference has NaN or Inf");
    }
    const bool planted_inf = probe_.plant && probe_.plant->value != Special::nan;
    const Kind kinds[] = {planted_inf ? Kind::nonfinite_swap : Kind::lost_nan, Kind::wrong_inf, Kind::new_nonfinite,
                          Kind::nonfinite_swap};
    const core::Difference all = merged(errors_);
    ValueVerdict verdict{.counts = true};
    for (int mismatch = 0; mismatch < core::kMismatchCount; ++mismatch) {
      if (all.first[mismatch] >= 0) verdict.faults.push_back({kinds[mismatch], show_element(all.first[mismatch])});
    }
    return verdict;
  }

  bool nonfinite_values_are_unstable() {
    using enum Variant;
    const auto differs = [&](Variant variant) {
      const auto witness = trial_.variant(variant, expected_);
      return witness && has_mismatch(merged(compare(*witness, truth_)));
    };
    return (core::is_half(working_) && differs(rounded_operands)) || differs(jitter_up) || differs(jitter_down) ||
           differs(sum_forward);
  }

  bool nears_overflow() {
    const double largest = core::format_of(working_).largest;
    return !probe_.plant && trial_.run_reference(Variant::survey).seen.peak > largest / 4;
  }

  double expected_at(std::int64_t index) const {
    for (const Tensor* reference : {&truth_, &plain_, independent_ ? &*independent_ : &plain_}) {
      if (core::same_class(actual_.at(index), reference->at(index))) return reference->at(index);
    }
    // Where the two references differ in kind, the working-precision one is what the user can reproduce.
    return core::same_class(plain_.at(index), truth_.at(index)) ? truth_.at(index) : plain_.at(index);
  }

  std::string show_element(std::int64_t index) const {
    return cat(expected_.label, core::show_index(index, plain_.shape), ": reference ", show_number(expected_at(index)),
               ", kernel ", show_number(actual_.at(index)));
  }

  std::string show_error() const {
    const Yardstick::Reading reading = yardstick_.measure(errors_);
    std::string text = cat(show_element(errors_[reading.block].worst), "; ", show_number(reading.multiple, 3),
                           " times the error of a right run, where ", kAllowedMultiple, " is allowed");
    if (yardstick_.scale() > 0) {
      text += cat("; the largest error is ", show_number(100 * merged(errors_).error / yardstick_.scale(), 3),
                  "% of the largest value");
    }
    return text;
  }

  ValueVerdict pass() const {
    const auto rejected = [&](const Tensor& decoy) { return yardstick_.rejects(compare(decoy, truth_)); };
    return {.counts = yardstick_.rejects_zeros() && std::ranges::all_of(decoys_, rejected)};
  }
  static ValueVerdict skip(std::string reason) { return {.skipped = std::move(reason)}; }
  static ValueVerdict fail(Kind kind, std::string detail) {
    return {.faults = {{kind, std::move(detail)}}, .counts = true};
  }

  Trial& trial_;
  const Probe& probe_;
  const Result& expected_;
  const Tensor& plain_;
  const Tensor& actual_;
  const Observations& seen_;
  const std::vector<Tensor>& decoys_;
  DType working_;
  Tensor truth_;
  std::optional<Tensor> independent_;
  Differences errors_;
  Yardstick yardstick_;
  bool admitting_all_ = false;
};

}  // namespace

ValueVerdict check_values(Trial& trial, const Result& expected, const Tensor& actual, const Observations& seen,
                          const std::vector<Tensor>& decoys) {
  return ValueCheck(trial, expected, actual, seen, decoys).decide();
}

}  // namespace warpvet::verify
