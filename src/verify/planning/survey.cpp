#include "verify/planning/survey.hpp"

#include "core/float_format.hpp"
#include "verify/numerics/yardstick.hpp"

namespace warpvet::verify {
namespace {

/// Whether two draws give outputs that really differ.
bool differ(const Answer& plain, const Answer& truth, const Answer& other_truth) {
  return std::ranges::any_of(plain.results, [&](const Result& result) {
    const Result* exact = find_result(truth, result.label);
    const Result* other = find_result(other_truth, result.label);
    if (!result.tensor || exact == nullptr || other == nullptr || !exact->tensor || !other->tensor) return false;
    if (exact->tensor->shape != other->tensor->shape || exact->tensor->shape != result.tensor->shape) return true;
    const Differences rounding = compare(*result.tensor, *exact->tensor);
    const core::DType type = result.tensor->dtype;
    const double roundoff = std::min(core::format_of(type).roundoff, 0x1p-24);
    Yardstick yardstick(rounding, core::is_float(type) ? roundoff : 0, 0);
    // A change below the reference's own error is none, unless that error is large: then the problem is
    // ill-conditioned, or its output cancels to zero and changes far less still. In a half type, a real change can be
    // below one rounding.
    const double error = merged(rounding).error;
    if (!core::is_half(type)) yardstick.raise_floor(std::clamp(yardstick.scale() * 0x1p-17, error / 4096, error));
    return yardstick.rejects(compare(*other->tensor, *exact->tensor));
  });
}

bool repeats_itself(Reference& reference, const Probe& probe) {
  const Answer first = reference.run(probe, {}, Variant::plain);
  const Answer second = reference.run(probe, {}, Variant::plain);
  return std::ranges::all_of(first.results, [&](const Result& result) {
    const Result* again = find_result(second, result.label);
    if (!result.tensor || again == nullptr || !again->tensor) return !result.tensor;
    if (again->tensor->shape != result.tensor->shape) return false;
    // PyTorch's own drift is far smaller, unless the output is nothing but rounding.
    const core::Difference all = merged(compare(*again->tensor, *result.tensor));
    return all.error <= std::max(1e-2 * all.scale, 1e-6);
  });
}

bool depends_on_inputs(Reference& reference, const Probe& probe) {
  const Answer plain = reference.run(probe, {}, Variant::plain);
  const auto exact = [&](std::int64_t seed) {
    const Probe draw = probe.with(&Probe::seed, seed);
    Answer truth = reference.run(draw, {}, Variant::truth);
    return truth.failure ? reference.run(draw, {}, Variant::plain) : truth;
  };
  const Answer truth = exact(probe.seed);
  // A single index or flag may repeat by chance, so several draws are tried.
  for (int draw = 1; draw <= 6; ++draw) {
    if (differ(plain, truth, exact(probe.seed + draw))) return true;
  }
  return false;
}

}  // namespace

Survey survey_problem(Reference& reference, Shapes& shapes, std::int64_t seed, std::vector<std::string>& notes) {
  Probe own{.sizes = shapes.reduced(), .values = {Pattern::native}, .seed = seed, .model_seed = seed};
  if (!shapes.affordable(own.sizes)) throw core::CannotJudge("the problem is too large for this device at any size");
  Answer answer = reference.run(own, {}, Variant::plain);
  if (answer.failure && !own.sizes.empty() && shapes.affordable({})) {
    own.sizes = {};
    answer = reference.run(own, {}, Variant::plain);
  }
  throw_if_full(answer.failure);
  if (answer.failure) throw core::CannotJudge("the problem does not run: " + answer.failure->message);
  if (answer.results.empty()) throw core::CannotJudge("the problem returns no tensor");
  if (answer.seen.random) {
    own.train = false;
    if (reference.run(own, {}, Variant::plain).seen.random) {
      throw core::CannotJudge("the problem draws random numbers even in eval mode");
    }
    notes.emplace_back("the reference is random in train mode, so most probes used eval mode");
  }
  if (!repeats_itself(reference, own)) {
    throw core::CannotJudge("the problem answers the same input differently, through state that cannot be put back");
  }
  const Probe base = own.with(Values{});
  const Probe& varied = reference.problem().fixed_inputs ? base : own;
  const bool varies = depends_on_inputs(reference, varied) ||
                      (!own.sizes.empty() && shapes.affordable({}) && depends_on_inputs(reference, varied.at({})));
  return {.base = base, .constant = !varies};
}

}  // namespace warpvet::verify
