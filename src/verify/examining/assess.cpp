#include "verify/examining/assess.hpp"

#include "core/text.hpp"
#include "verify/numerics/value_check.hpp"

namespace warpvet::verify {
namespace {

using core::cat;

bool is_output(const Result& result) { return result.label.starts_with("out"); }

core::Shape squeezed(core::Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// False if their values cannot be compared.
bool assess_form(const Result& expected, const Result& actual, Outcome& outcome) {
  if (actual.dtype != expected.dtype && is_output(expected)) {
    outcome.add(Kind::wrong_dtype, cat(expected.label, ": reference ", expected.dtype, ", kernel ", actual.dtype));
  }
  if (!actual.tensor || !expected.tensor) return false;
  if (actual.tensor->shape != expected.tensor->shape) {
    outcome.add(Kind::wrong_shape, cat(expected.label, ": reference ", core::show_shape(expected.tensor->shape),
                                       ", kernel ", core::show_shape(actual.tensor->shape)));
  }
  return squeezed(actual.tensor->shape) == squeezed(expected.tensor->shape);
}

void assess_values(Trial& trial, const Result& expected, const Result& actual, const Observations& seen,
                   const Answer* last_answer, Outcome& outcome) {
  if (!actual.tensor || !expected.tensor) return;
  std::vector<core::Tensor> decoys;
  for (const Input& input : trial.plain().inputs) decoys.push_back(input.tensor);
  const Result* last = last_answer != nullptr ? find_result(*last_answer, expected.label) : nullptr;
  if (last != nullptr && last->tensor) decoys.push_back(*last->tensor);
  std::erase_if(decoys, [&](const core::Tensor& decoy) { return decoy.shape != expected.tensor->shape; });

  ValueVerdict verdict = check_values({trial, expected, *actual.tensor, seen}, decoys, trial.economy());
  for (Fault& fault : verdict.faults) outcome.add(std::move(fault));
  if (!verdict.skipped.empty()) outcome.skipped = verdict.skipped;
  outcome.jumps = outcome.jumps || verdict.jumps;
  outcome.counts = outcome.counts || verdict.counts;
  if (verdict.counts) outcome.multiple = std::max(outcome.multiple, verdict.multiple);
}

}  // namespace

void assess(Trial& trial, const Answer& answer, const Answer* last_answer, Outcome& outcome,
            const std::vector<std::string>& random) {
  const auto wanted = std::ranges::count_if(trial.plain().results, is_output);
  const auto given = std::ranges::count_if(answer.results, is_output);
  if (wanted != given) {
    outcome.add(Kind::wrong_shape, cat("the reference returns ", wanted, " tensor(s), the kernel ", given));
    return;
  }
  for (const Result& expected : trial.plain().results) {
    if (const Result* actual = find_result(answer, expected.label)) {
      if (assess_form(expected, *actual, outcome) && std::ranges::count(random, expected.label) == 0)
        assess_values(trial, expected, *actual, answer.seen, last_answer, outcome);
    } else if (!expected.label.starts_with("grad")) {
      outcome.add(Kind::wrong_shape, cat("the kernel gives no ", expected.label));
    }
  }
  outcome.is_easy = !outcome.counts && outcome.skipped.empty();
  if (outcome.is_easy) outcome.skipped = "zeros, the input or the last answer would pass";
}

StockResult take_stock_test(const Answer& expected, const Answer& answer) {
  const auto passes = [&](bool strict) {
    return !answer.failure && std::ranges::all_of(expected.results, [&](const Result& wanted) {
      if (!is_output(wanted) || !wanted.tensor) return true;
      const Result* given = find_result(answer, wanted.label);
      const double tolerance = strict && !core::is_half(wanted.tensor->dtype) ? 1e-4 : 1e-2;
      return given != nullptr && given->tensor && given->foreign_device == wanted.foreign_device &&
             all_close(*given->tensor, *wanted.tensor, tolerance);
    });
  };
  const bool strict = passes(true);
  return {.loose = strict || passes(false), .strict = strict};
}

}  // namespace warpvet::verify
