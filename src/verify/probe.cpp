#include "verify/probe.hpp"

#include <array>

#include "core/float_format.hpp"
#include "core/text.hpp"

namespace warpvet::verify {
namespace {

using core::cat;
using core::name_of;
using core::show_number;
using core::Value;
template <std::size_t N>
using Names = std::array<std::string_view, N>;

constexpr Names<3> kSpecials = {"nan", "inf", "-inf"};
constexpr Names<4> kPlaces = {"first", "last", "tail", "random"};
constexpr Names<7> kLayouts = {"dense", "transposed", "channels_last", "strided", "padded", "broadcast", "unaligned"};
constexpr Names<13> kScenarios = {"ordinary", "tuning",         "gradients",   "mismatched", "repeats",
                                  "poisons",  "guard_end",      "guard_start", "late_input", "late_output",
                                  "traced",   "after_training", "reshaped"};

int small_integer(const Value& value, int lowest) {
  const std::int64_t number = value.integer(std::max(lowest, -1));
  if (number < lowest || number > 100'000) throw core::Malformed("a number in the probe is out of range");
  return static_cast<int>(number);
}

Sizes decode_sizes(const Value& value) {
  Sizes sizes;
  for (const auto& [name, size] : value.map()) {
    if (size.integer() < 1) throw core::Malformed("a size in the probe is not positive");
    sizes[name] = size.integer();
  }
  return sizes;
}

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
  }
  return {};
}

}  // namespace

Value encode(const Probe& probe) {
  Value plant;
  if (probe.plant) {
    plant = Value::Map{{"draw", probe.plant->draw},
                       {"value", name_of(probe.plant->value, kSpecials)},
                       {"place", name_of(probe.plant->place, kPlaces)}};
  }
  const Values& values = probe.values;
  return Value::Map{{"sizes", probe.sizes},
                    {"values", Value::Map{{"pattern", name_of(values.pattern, core::kPatternNames)},
                                          {"scale", values.scale},
                                          {"offset", values.offset},
                                          {"axis", values.axis},
                                          {"only", values.only}}},
                    {"plant", plant},
                    {"seed", probe.seed},
                    {"model_seed", probe.model_seed},
                    {"dtype", probe.dtype ? Value(name_of(*probe.dtype, core::kDTypeNames)) : Value()},
                    {"train", probe.train},
                    {"other_weights", probe.other_weights},
                    {"layout", name_of(probe.layout, kLayouts)},
                    {"config", probe.config},
                    {"earlier_calls", probe.earlier_calls},
                    {"scenario", name_of(probe.scenario, kScenarios)},
                    {"misfit_input", probe.misfit_input},
                    {"misfit_axis", probe.misfit_axis},
                    {"earlier_sizes", probe.earlier_sizes}};
}

Probe decode_probe(const Value& value) {
  Probe probe;
  probe.sizes = decode_sizes(value["sizes"]);
  probe.earlier_sizes = decode_sizes(value["earlier_sizes"]);
  const Value& values = value["values"];
  probe.values = {values["pattern"].named<Pattern>(core::kPatternNames), values["scale"].number(1),
                  values["offset"].number(), small_integer(values["axis"], -32), small_integer(values["only"], -1)};
  if (const Value& plant = value["plant"]; !plant.is_null()) {
    probe.plant = {small_integer(plant["draw"], 0), plant["value"].named<Special>(kSpecials),
                   plant["place"].named<Place>(kPlaces)};
  }
  probe.seed = value["seed"].integer();
  probe.model_seed = value["model_seed"].integer();
  if (!value["dtype"].is_null()) probe.dtype = value["dtype"].named<core::DType>(core::kDTypeNames);
  probe.train = value["train"].flag(true);
  probe.other_weights = value["other_weights"].flag();
  probe.layout = value["layout"].named<Layout>(kLayouts);
  probe.config = small_integer(value["config"], 0);
  probe.earlier_calls = small_integer(value["earlier_calls"], 0);
  probe.scenario = value["scenario"].named<Scenario>(kScenarios);
  probe.misfit_input = small_integer(value["misfit_input"], 0);
  probe.misfit_axis = small_integer(value["misfit_axis"], 0);
  return probe;
}

std::string describe(const Probe& probe) {
  std::vector<std::string> parts = {describe(probe.values)};
  if (probe.values.only >= 0) parts[0] += cat(" in random input ", probe.values.only + 1);
  if (probe.plant) parts.push_back(cat("one ", name_of(probe.plant->value, kSpecials), " planted"));
  if (probe.dtype) parts.push_back(cat("in ", name_of(*probe.dtype, core::kDTypeNames)));
  if (!probe.train) parts.emplace_back("in eval mode");
  if (probe.other_weights) parts.emplace_back("with other weights");
  if (probe.layout != Layout::dense) parts.push_back(cat("as ", name_of(probe.layout, kLayouts), " views"));
  if (probe.earlier_calls > 0) {
    parts.push_back(cat("after ", probe.earlier_calls, " call(s) with other values in the same buffers"));
  }
  if (probe.scenario == Scenario::tuning) parts.emplace_back("on the first call, in which the autotuner runs");
  if (probe.scenario == Scenario::late_input) parts.emplace_back("on a side stream that delivers the inputs late");
  if (probe.scenario == Scenario::after_training) parts.emplace_back("after one call in train mode");
  if (probe.scenario == Scenario::reshaped) parts.emplace_back("after a call of the same model at smaller sizes");
  return core::join(parts);
}

}  // namespace warpvet::verify
