// One question put to a kernel. A probe holds all that is needed to ask it again, and replay files store it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/fields.hpp"
#include "core/fill.hpp"
#include "verify/model/scenario.hpp"

namespace warpvet::verify {

using core::Pattern;

/// The sizes that differ from the stated ones, by name.
using Sizes = std::map<std::string, std::int64_t>;

/// What stands in for the problem's random draws, which are numbered in the order it makes them.
struct Values {
  Pattern pattern = Pattern::normal;
  double scale = 1;
  double offset = 0;
  int axis = -1;  ///< That the pattern runs along; negative counts from the last.
  int only = -1;  ///< The one draw that gets the pattern. The others are then normal, or ones beside `half_total`.

  /// They are far larger or smaller than a model usually meets, or are made to break a sum.
  bool are_extreme() const;

  bool operator==(const Values&) const = default;
  WARPVET_FIELDS(Values, pattern, scale, offset, axis, only)
};

enum class Special : std::uint8_t { nan, plus_inf, minus_inf };
const core::EnumNames& names_of(Special any);

WARPVET_ENUM(Place, first, last, tail, random)

/// One NaN or infinity, put among the values of a draw.
struct Plant {
  int draw = 0;
  Special value = Special::nan;
  Place place = Place::first;

  bool operator==(const Plant&) const = default;
  WARPVET_FIELDS(Plant, draw, value, place)
};

// clang-format off
WARPVET_ENUM(IntegerPattern,
  some,            // About a third of the elements hold the value.
  every,
  ends,            // The first and the last index are among them.
  repeated,
  negative,
  empty_segments,  // Offsets or lengths keep their total, and some of their segments are empty.
  rows,            // Some rows of a mask hold the value throughout.
  blocks)          // Each row of a mask starts or ends with a long run of the value.
// clang-format on

/// What is done to one input of integers, or to a mask, once the problem has made it.
struct IntegerChange {
  std::string input;
  IntegerPattern pattern = IntegerPattern::some;
  std::int64_t value = 0;

  bool operator==(const IntegerChange&) const = default;
  WARPVET_FIELDS(IntegerChange, input, pattern, value)
};

/// Another value for a float argument.
struct FloatArgument {
  std::string name;
  bool of_constructor = false;
  double value = 0;

  auto operator<=>(const FloatArgument&) const = default;
  WARPVET_FIELDS(FloatArgument, name, of_constructor, value)
};

WARPVET_ENUM(Layout, dense, transposed, channels_last, strided, padded, broadcast, unaligned)

struct Probe {
  Sizes sizes;
  Values values;
  std::optional<Plant> plant;
  std::int64_t seed = 0;
  std::int64_t model_seed = 0;
  std::optional<core::DType> dtype;  ///< Empty for the stated ones.
  bool train = true;
  bool other_weights = false;
  bool copies_weights = false;  ///< The candidate is given the reference's weights.
  Layout layout = Layout::dense;
  int config = 0;         ///< Which configuration each autotuner picks.
  int earlier_calls = 0;  ///< Made first, with other values in the same buffers.
  std::string scenario{scenario::ordinary};
  int misfit_input = 0;  ///< Under `mismatched`, the input that is made longer along `misfit_axis`.
  int misfit_axis = 0;
  /// Under `reshaped`, those of the call that comes first. Under `hollow`, those that the sizes grow from.
  Sizes earlier_sizes;
  std::optional<IntegerChange> integers;
  std::optional<FloatArgument> argument;
  Layout gradient_layout = Layout::dense;  ///< Of the incoming gradients.
  /// An input or a weight that takes no gradient, or an output that is given none.
  std::string left_out;

  bool operator==(const Probe&) const = default;
  void check() const;
  bool has_empty_size() const;
  /// All that the making of a model depends on.
  auto model_key() const { return std::tuple(sizes, model_seed, argument, scenario.starts_with(scenario::hollow)); }

  template <class Field, class Setting>
  Probe with(Field Probe::* field, Setting setting) const {
    Probe changed = *this;
    changed.*field = std::move(setting);
    return changed;
  }
  Probe with(Values replacement) const { return with(&Probe::values, replacement); }
  Probe under(std::string_view name) const { return with(&Probe::scenario, name); }
  Probe at(Sizes replacement) const { return with(&Probe::sizes, std::move(replacement)); }

  WARPVET_FIELDS(Probe, sizes, values, plant, seed, model_seed, dtype, train, other_weights, copies_weights, layout,
                 config, earlier_calls, scenario, misfit_input, misfit_axis, earlier_sizes, integers, argument,
                 gradient_layout, left_out)
};

using ModelKey = decltype(Probe().model_key());

/// The probe in words, apart from its sizes.
std::string describe(const Probe& probe, const std::vector<ScenarioInfo>& scenarios);

}  // namespace warpvet::verify
