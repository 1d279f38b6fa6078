#include "verify/findings/advice.hpp"

#include <array>

#include "core/text.hpp"

namespace warpvet::verify {
namespace {

struct Case {
  const Cause& cause;
  const Probe& probe;
  const Probe& base;
};

/// The first row that applies decides.
struct Advice {
  bool (*applies)(const Case&);
  std::string_view help;
  bool overrides;  ///< It replaces the kind's own advice, which would point away from the cause.
};

// The level says that no probe of a lower one showed the fault, so what raised the level is what the fault needs.
bool needs_view(const Case& one) { return one.cause.level == Level::drop_in && one.probe.layout != Layout::dense; }
bool needs_offset(const Case& one) { return needs_view(one) && one.probe.layout == Layout::unaligned; }
bool needs_dtype(const Case& one) { return one.cause.level == Level::drop_in && one.probe.dtype; }
bool needs_plant(const Case& one) { return one.cause.level == Level::general && one.probe.plant; }
bool needs_extremes(const Case& one) { return one.cause.level == Level::general && one.probe.values.are_extreme(); }

bool needs_undefined_values(const Case& one) {
  return one.cause.level == Level::general && !one.probe.plant && info(one.cause.fault.kind).is(KindInfo::nonfinite);
}

bool needs_sizes(const Case& one) {
  return one.cause.level == Level::general && !needs_plant(one) && !needs_extremes(one) && !one.probe.integers &&
         !one.probe.argument;
}

bool needs_new_weights(const Case& one) { return one.probe.scenario.ends_with("_weights"); }

bool needs_late_stream(const Case& one) {
  const bool is_late = one.probe.scenario == scenario::late_output || one.probe.scenario == scenario::late_reader;
  return is_late && info(one.cause.fault.kind).is(KindInfo::shrinks);
}

constexpr auto kAdvice = std::to_array<Advice>({
    {needs_late_stream,
     "another stream reads a tensor after it is changed or freed; wait for that stream first, or call record_stream",
     true},
    {needs_offset, "it assumes that each input starts on a multiple of 16 bytes; copy one that does not", true},
    {needs_view, "it assumes that an input is dense; call .contiguous() on it, or pass its strides to the kernel",
     true},
    {[](const Case& one) { return one.probe.gradient_layout != Layout::dense; },
     "it assumes that the incoming gradient is dense, and after sum or cat it is not; call .contiguous() on it", true},
    {[](const Case& one) { return one.probe.scenario == scenario::second_backward; },
     "the first backward spoils what the forward saved; write the gradient to a new tensor", false},
    {[](const Case& one) { return one.probe.scenario == scenario::second_forward; },
     "a later forward spoils what this one saved; save a new tensor in ctx in every call", false},
    {[](const Case& one) { return !one.probe.left_out.empty(); },
     "let each gradient follow its own entry of ctx.needs_input_grad, and take None for an unused output's", false},
    {[](const Case& one) { return one.probe.integers.has_value(); },
     "it is right on the problem's own integers and masks; treat these as the reference does, or raise on them", true},
    {needs_undefined_values,
     "the reference makes this of finite inputs, as by 0 / 0 or log 0; look for an epsilon, a clamp or a guard", true},
    {[](const Case& one) { return one.probe.argument.has_value(); },
     "it is right at the stated value of this argument; pass the argument on, or raise on other values", false},
    {[](const Case& one) { return one.probe.has_empty_size(); }, "return early for an empty tensor", true},
    {needs_new_weights, "it keeps something that it derived from a weight; derive that in every call", false},
    {needs_dtype, "load and store in the input's dtype and compute in fp32, or raise on other dtypes", false},
    {[](const Case& one) { return one.probe.scenario.starts_with(scenario::tuning); },
     "the autotuner launches every configuration on the same buffers; give it reset_to_zero or restore_value", false},
    {[](const Case& one) { return one.probe.config > 0; },
     "another autotune configuration is right; check that the grid and the masks follow the chosen one", false},
    {[](const Case& one) { return one.probe.earlier_calls > 0 || one.probe.scenario == scenario::reshaped; },
     "it keeps something from an earlier call that does not fit this one", false},
    {[](const Case& one) { return one.probe.other_weights; },
     "it is right with the initial weights; look for one that it leaves out, such as a scale of ones", false},
    {[](const Case& one) { return one.probe.train != one.base.train; },
     "it is right in the other mode; check what self.training turns on, such as a mask and its seed", false},
    {needs_extremes, "look for cancellation, a misplaced epsilon, or a finite number that stands for infinity", false},
    {needs_sizes, "look for a fixed size, a row longer than one block, or a tail that is unmasked or badly padded",
     false},
});

std::string declaration_for(const IntegerChange& change) {
  if (change.pattern == IntegerPattern::negative || change.value < 0)
    return core::cat("requires=\"", change.input, " >= 0\"");
  if (change.pattern == IntegerPattern::repeated) return core::cat("requires=\"is_unique(", change.input, ")\"");
  return core::cat("fixed=[\"", change.input, "\"], or a range in requires");
}

std::string declaration_for(const Case& one, const ProblemInfo& problem) {
  if (one.probe.integers) return declaration_for(*one.probe.integers);
  if (one.probe.argument) return core::cat("fixed=[\"", one.probe.argument->name, "\"]");
  if (needs_view(one) || one.probe.gradient_layout != Layout::dense) return "layouts=\"dense\"";
  if (needs_dtype(one)) {
    std::vector<std::string> names;
    std::ranges::transform(problem.dtypes, std::back_inserter(names),
                           [](core::DType dtype) { return std::string(core::name_of(dtype)); });
    return names.empty() ? "level=\"general\"" : core::cat("dtypes=[\"", core::join(names, "\", \""), "\"]");
  }
  if (one.cause.level == Level::drop_in) return "level=\"general\"";
  if (needs_plant(one)) return core::cat("requires=\"isfinite(", one.cause.planted_input, ")\"");
  if (needs_extremes(one) || needs_undefined_values(one)) return "a range in requires, or level=\"stated\"";
  if (needs_sizes(one)) return "a dimension in requires, or level=\"stated\"";
  return {};
}

}  // namespace

void advise(Cause& cause, const Probe& base, const ProblemInfo& problem) {
  const Case one{cause, cause.probe, base};
  const KindInfo& kind = info(cause.fault.kind);
  if (kind.is(KindInfo::warns) && kind.kind != Kind::refusal) return;
  // A planted NaN that moves an index by one is no matter of rounding.
  const bool blames_rounding = cause.fault.lifted_by.starts_with("int_tolerance") && needs_plant(one);
  if (cause.fault.lifted_by.empty() || blames_rounding) cause.fault.lifted_by = declaration_for(one, problem);
  const auto* row = std::ranges::find_if(kAdvice, [&](const Advice& advice) { return advice.applies(one); });
  if (row == kAdvice.end() || kind.kind == Kind::refusal || kind.kind == Kind::index_overflow) return;
  // Only a kind that shrinks has had its probe stripped of what it does not need.
  if (row->overrides || (kind.help.empty() && kind.is(KindInfo::shrinks))) cause.help = row->help;
}

}  // namespace warpvet::verify
