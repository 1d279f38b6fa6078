// One question put to a kernel. A probe holds all that is needed to ask it again, and replay files store it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/fill.hpp"
#include "core/value.hpp"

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

  bool operator==(const Values&) const = default;
};

enum class Special : std::uint8_t { nan, plus_inf, minus_inf };
enum class Place : std::uint8_t { first, last, tail, random };

struct Plant {
  int draw = 0;
  Special value = Special::nan;
  Place place = Place::first;

  bool operator==(const Plant&) const = default;
};

enum class Layout : std::uint8_t { dense, transposed, channels_last, strided, padded, broadcast, unaligned };

enum class Scenario : std::uint8_t {
  ordinary,
  tuning,  ///< The call in which the autotuner tries every configuration.
  gradients,
  mismatched,      ///< One input is made a step longer along `misfit_axis`, so that it fits nothing else.
  repeats,         ///< Five runs, compared with each other.
  poisons,         ///< Runs with different bytes in fresh memory, compared with each other.
  guard_end,       ///< Every tensor ends against unmapped memory.
  guard_start,     ///< Every tensor starts against it.
  late_input,      ///< The caller's stream delivers the inputs late.
  late_output,     ///< Every other stream and thread runs late.
  traced,          ///< Who wrote the output is followed through the call.
  after_training,  ///< One call in train mode comes first, and what it updates stays.
  reshaped,        ///< The same model is first called at `earlier_sizes`.
};

struct Probe {
  Sizes sizes;
  Values values;
  std::optional<Plant> plant;
  std::int64_t seed = 0;
  std::int64_t model_seed = 0;
  std::optional<core::DType> dtype;  ///< Empty for the stated ones.
  bool train = true;
  bool other_weights = false;
  Layout layout = Layout::dense;
  int config = 0;         ///< Which configuration each autotuner picks.
  int earlier_calls = 0;  ///< Made first, with other values in the same buffers.
  Scenario scenario = Scenario::ordinary;
  int misfit_input = 0;
  int misfit_axis = 0;
  Sizes earlier_sizes;

  bool operator==(const Probe&) const = default;

  template <class Field, class Setting>
  Probe with(Field Probe::* field, Setting setting) const {
    Probe changed = *this;
    changed.*field = std::move(setting);
    return changed;
  }
  Probe with(Values replacement) const { return with(&Probe::values, replacement); }
  Probe with(Scenario replacement) const { return with(&Probe::scenario, replacement); }
  Probe at(Sizes replacement) const { return with(&Probe::sizes, std::move(replacement)); }
};

core::Value encode(const Probe& probe);
/// Throws Malformed.
Probe decode_probe(const core::Value& value);

/// The probe in words, apart from its sizes.
std::string describe(const Probe& probe);

}  // namespace warpvet::verify
