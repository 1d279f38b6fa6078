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
  Sizes earlier_sizes;  ///< Under `reshaped`, those of the call that comes first.

  bool operator==(const Probe&) const = default;
  void check() const;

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
                 config, earlier_calls, scenario, misfit_input, misfit_axis, earlier_sizes)
};

/// The probe in words, apart from its sizes.
std::string describe(const Probe& probe, const std::vector<ScenarioInfo>& scenarios);

}  // namespace warpvet::verify
