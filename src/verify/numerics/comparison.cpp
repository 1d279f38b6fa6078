#include "verify/numerics/comparison.hpp"

#include "core/float_format.hpp"
#include "core/text.hpp"

namespace warpvet::verify {
namespace {

using core::cat;
using core::DType;
using core::show_number;
using core::Tensor;

bool is_integer(DType type) { return !core::is_float(type) && type != DType::boolean; }

DType working_type(const ReferenceRuns& runs, const Tensor& plain) {
  DType type = core::is_float(plain.dtype) ? plain.dtype : DType::f64;
  for (const Input& input : runs.plain().inputs) {
    if (core::is_float(input.tensor.dtype)) type = std::max(type, input.tensor.dtype);
  }
  return std::max(type, runs.probe().dtype.value_or(type));
}

/// The yardstick before any right run has widened it: a few roundings of the working type.
Yardstick floor_of(const Comparison& one) {
  if (one.is_exact()) return {one.errors, 0, one.exact_floor()};
  const core::FloatFormat format = core::format_of(one.working);
  // On this probe, an fp32 total may at worst lose a sixteenth of each small term.
  if (one.probe.values.pattern == Pattern::half_total) {
    return {one.errors, 0x1p-4 / kAllowedMultiple, format.smallest_normal};
  }
  const bool gradual = one.working == DType::f16 || one.has_subnormal_inputs();
  return {one.errors, format.roundoff * (core::is_half(one.working) ? 1 : 4),
          gradual ? format.smallest_subnormal() : format.smallest_normal};
}

std::string show_expected(const Comparison& one, std::int64_t index) {
  const auto is_like_actual = [&](const Tensor& run) { return core::same_class(one.actual.at(index), run.at(index)); };
  if (is_like_actual(one.truth)) return show_number(one.truth.at(index));
  // Where the two references differ in kind, the working-precision one is what the user can reproduce.
  const std::string plain = show_number(one.plain.at(index));
  if (is_like_actual(one.plain) || !one.independent || !is_like_actual(*one.independent)) {
    return core::same_class(one.plain.at(index), one.truth.at(index)) ? show_number(one.truth.at(index)) : plain;
  }
  return cat(plain, " (", show_number(one.independent->at(index)),
             " is right too, since the planted value has no part in it)");
}

/// Empty for a tensor on a GPU, which is read one element at a time.
std::string count_wrong_elements(const Comparison& one) {
  if (one.actual.device() != nullptr || one.truth.device() != nullptr) return {};
  const std::int64_t block = block_length(one.truth, one.is_exact());
  std::int64_t wrong = 0;
  for (std::int64_t index = 0; index < one.truth.count(); ++index) {
    const double actual = one.actual.elements()[index];
    const double truth = one.truth.elements()[index];
    const bool far = std::abs(actual - truth) > kAllowedMultiple * one.yardstick.at(index / block);
    wrong += far || !core::same_class(actual, truth) ? 1 : 0;
  }
  return wrong == 0
             ? ""
             : cat("; ", wrong, " of ", one.truth.count(), wrong == 1 ? " elements differs" : " elements differ");
}

}  // namespace

Comparison::Comparison(ReferenceRuns& runs, const Result& expected, const Tensor& actual, const Observations& seen)
    : runs(runs),
      probe(runs.probe()),
      expected(expected),
      plain(expected.tensor.value()),
      actual(actual),
      seen(seen),
      steps(steps_of(expected.dtype, runs.problem().quantises)),
      working(working_type(runs, plain)),
      truth(plain),
      errors(between(actual, plain)),
      yardstick(floor_of(*this)) {}

Differences Comparison::between(const Tensor& given, const Tensor& wanted, CompareOptions options) const {
  options.exact = is_exact();
  return compare(given, wanted, options);
}

bool Comparison::use_truth() {
  truth = runs.variant(Variant::truth, expected).value_or(plain);
  const Differences plain_errors = between(plain, truth);
  if (!probe.plant && verify::has_mismatch(merged(plain_errors))) return false;
  errors = between(actual, truth, {.alternates = {&plain}});
  if (probe.plant && has_mismatch()) {
    independent = runs.variant(Variant::independent, expected);
    if (independent) errors = between(actual, truth, {.alternates = {&plain, &*independent}});
  }
  yardstick = floor_of(*this);
  yardstick.admit(plain_errors, exact_weight());
  return true;
}

void Comparison::admit(Variant variant, double weight) {
  if (const auto result = runs.variant(variant, expected)) yardstick.admit(between(*result, truth), weight);
}

bool Comparison::passes_beside(std::initializer_list<Variant> variants, double weight) {
  return std::ranges::any_of(variants, [&](Variant variant) {
    admit(variant, weight);
    return passes();
  });
}

bool Comparison::has_subnormal_inputs() const {
  return probe.values.scale < core::format_of(DType::f32).smallest_normal;
}

double Comparison::exact_floor() const {
  return is_integer(plain.dtype) ? static_cast<double>(runs.problem().int_tolerance) / kAllowedMultiple : 0;
}

Fault Comparison::fault_at(std::int64_t index) const {
  const bool is_none = std::ranges::count(seen.none_gradients, expected.label) > 0;
  return {
      .detail = cat(expected.label, core::show_index(index, plain.shape), ": reference ", show_expected(*this, index),
                    is_none ? ", and the kernel's backward returns None" : ", kernel " + show_number(actual.at(index))),
      .element = Element{expected.label, index}};
}

Fault Comparison::worst_fault() const {
  const Yardstick::Reading reading = yardstick.measure(errors);
  Fault fault = fault_at(errors[reading.block].worst);
  fault.detail += count_wrong_elements(*this);
  if (is_exact()) {
    if (steps) fault.detail += "; no rounding boundary lies near enough to explain it";
    if (largest_error() == 1 && is_integer(plain.dtype)) fault.lifted_by = "int_tolerance=1";
    return fault;
  }
  fault.detail += cat("; ", show_number(reading.multiple, 3), " times the error of a right run, where ",
                      kAllowedMultiple, " is allowed");
  if (yardstick.scale() > 0) {
    fault.detail += cat("; the largest error is ", show_number(100 * largest_error() / yardstick.scale(), 3),
                        "% of the largest value");
  }
  return fault;
}

}  // namespace warpvet::verify
