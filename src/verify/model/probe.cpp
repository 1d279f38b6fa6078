#include "verify/model/probe.hpp"

#include "core/float_format.hpp"
#include "core/text.hpp"

namespace warpvet::verify {
namespace {

using core::cat;
using core::name_of;
using core::show_number;

std::string describe(const Values& values) {
  const std::string scale = show_number(values.scale, 3);
  const std::string offset = show_number(values.offset);
  switch (values.pattern) {
    case Pattern::native:
      return "the problem's own values";
    case Pattern::uniform:
      return cat("values from ", offset, " to ", show_number(values.offset + values.scale));
    case Pattern::normal:
      return cat("signed values", values.scale != 1 ? " of size " + scale : "",
                 values.offset != 0 ? " offset by " + offset : "");
    case Pattern::constant:
      return "every value " + offset;
    case Pattern::uneven:
      return "rows of very different magnitudes";
    case Pattern::ramp:
      return "values with a trend";
    case Pattern::integers:
      return "whole numbers from -3 to 3";
    case Pattern::cancel:
      return cat("1, ", scale, ", -1, ", scale, ", ...");
    case Pattern::half_total:
      return cat(offset, ", ", scale, ", ", scale, ", ..., -", offset);
    case Pattern::halves:
      return cat("exact halves, quarters and so on, with ", offset, " among them");
  }
  return {};
}

std::string describe(const IntegerChange& change) {
  const char* setting = change.value != 0 ? "true" : "false";
  switch (change.pattern) {
    case IntegerPattern::some:
      return cat("some of ", change.input, " set to ", change.value);
    case IntegerPattern::every:
      return cat("all of ", change.input, " set to ", change.value);
    case IntegerPattern::ends:
      return "the first and the last index in " + change.input;
    case IntegerPattern::repeated:
      return "repeated values in " + change.input;
    case IntegerPattern::negative:
      return "negative values in " + change.input;
    case IntegerPattern::empty_segments:
      return "empty segments in " + change.input;
    case IntegerPattern::rows:
      return cat("rows of ", change.input, " that are wholly ", setting);
    case IntegerPattern::blocks:
      return cat("rows of ", change.input, " that start or end with a long ", setting, " run");
  }
  return {};
}

}  // namespace

const core::EnumNames& names_of(Special /*any*/) {
  static const core::EnumNames names{"Special", {"nan", "inf", "-inf"}};
  return names;
}

bool Values::are_extreme() const {
  using enum Pattern;
  if (pattern == halves) return false;
  return pattern == uneven || pattern == cancel || pattern == half_total || scale > 100 || scale < 1e-3 ||
         std::abs(offset) > 100;
}

void Probe::check() const {
  const auto require = [](int number, int lowest) {
    if (number < lowest || number > 100'000) throw core::Malformed("a number in the probe is out of range");
  };
  require(values.axis, -32);
  require(values.only, -1);
  for (const int number : {plant ? plant->draw : 0, config, earlier_calls, misfit_input, misfit_axis})
    require(number, 0);
  for (const Sizes* given : {&sizes, &earlier_sizes}) {
    for (const auto& [name, size] : *given) {
      if (size < 0) throw core::Malformed("a size in the probe is negative");
    }
  }
}

bool Probe::has_empty_size() const {
  return std::ranges::any_of(sizes, [](const auto& size) { return size.second == 0; });
}

std::string describe(const Probe& probe, const std::vector<ScenarioInfo>& scenarios) {
  std::vector<std::string> parts = {describe(probe.values)};
  if (probe.values.only >= 0) parts[0] += cat(" in random input ", probe.values.only + 1);
  if (probe.plant) parts.push_back(cat("one ", name_of(probe.plant->value), " planted"));
  if (probe.integers) parts.push_back(describe(*probe.integers));
  if (probe.argument) parts.push_back(cat("with ", probe.argument->name, " = ", show_number(probe.argument->value)));
  if (probe.dtype) parts.push_back(cat("in ", name_of(*probe.dtype)));
  if (!probe.train) parts.emplace_back("in eval mode");
  if (probe.other_weights) parts.emplace_back("with other weights");
  if (probe.layout != Layout::dense) parts.push_back(cat("as ", name_of(probe.layout), " views"));
  if (probe.earlier_calls > 0) {
    parts.push_back(cat("after ", probe.earlier_calls, " call(s) with other values in the same buffers"));
  }
  const auto scenario = std::ranges::find(scenarios, probe.scenario, &ScenarioInfo::name);
  if (scenario != scenarios.end() && !scenario->description.empty()) parts.push_back(scenario->description);
  if (probe.gradient_layout != Layout::dense)
    parts.push_back(cat("the incoming gradient a ", name_of(probe.gradient_layout), " view"));
  if (!probe.left_out.empty()) parts.push_back(cat("no gradient for ", probe.left_out));
  return core::join(parts);
}

}  // namespace warpvet::verify
