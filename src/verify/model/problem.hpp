// What the judge is told of a problem, and of the tensors that a model keeps.
#pragma once

#include <algorithm>

#include "verify/model/probe.hpp"

namespace warpvet::verify {

/// What a contract says of a size.
struct SizeLimits {
  std::int64_t least = 1;
  std::int64_t most = std::int64_t{1} << 56;
  std::int64_t multiple = 1;
  bool power_of_two = false;

  WARPVET_FIELDS(SizeLimits, least, most, multiple, power_of_two)
};

/// A number in the problem's source that sets a dimension of a tensor.
struct SizeVariable {
  std::string name;
  std::int64_t stated = 0;
  SizeLimits limits;

  WARPVET_FIELDS(SizeVariable, name, stated, limits)
};

struct DeviceInfo {
  std::string kind;  ///< "cpu", "cuda" or "sim".
  std::string name;
  std::int64_t memory = 0;
  std::int64_t shared_memory_limit = 0;
  std::string arch;             ///< Empty for the CPU.
  std::int64_t size_limit = 0;  ///< The user's limit on a footprint's size, or zero for none.
  int ordinal = -1;             ///< Which GPU it is, if it is one.

  bool runs_kernels() const { return kind != "cpu"; }
  bool excludes(std::int64_t size) const { return size_limit > 0 && size > size_limit; }
  bool is_simulated() const { return kind == "sim"; }

  WARPVET_FIELDS(DeviceInfo, kind, name, memory, shared_memory_limit, arch, size_limit, ordinal)
};

/// A draw is a random float tensor that `get_inputs` makes. Probes put their own values in its place.
struct ProblemInfo {
  DeviceInfo device;
  std::vector<SizeVariable> size_variables;
  int inputs = 0;  ///< How many of its arguments are tensors.
  int rank = 0;    ///< The most dimensions that any of them has.
  int draws = 0;
  std::vector<int> filter_draws;    ///< The draws that become a convolution's weights.
  bool fixed_inputs = false;        ///< It makes no draw, so its float inputs themselves stand for draws.
  std::vector<core::DType> dtypes;  ///< Those of its float inputs, each once.
  bool arithmetic = false;          ///< It does more than choose and move elements.
  bool transcendental = false;
  bool products = false;
  bool sorts = false;          ///< It has a top-k or a sort that leaves the order of equal values open.
  bool quantises = false;      ///< It rounds floats to whole numbers, or to a type of 8 bits.
  bool scales_freely = false;  ///< Its arguments' and weights' shapes can be found at any size, with no memory.
  std::int64_t operations = 0;
  std::vector<ScenarioInfo> scenarios;
  // These two are the contract's.
  std::vector<std::string> overwritable;  ///< The labels of inputs.
  std::int64_t int_tolerance = 0;

  bool has_only(core::DType dtype) const { return std::ranges::count(dtypes, dtype) == std::ssize(dtypes); }
  bool may_overwrite(const std::string& label) const { return std::ranges::count(overwritable, label) > 0; }

  /// The lowest level that asks this probe, if it is at the stated sizes.
  Level level_of(const Probe& probe) const {
    if (probe.layout != Layout::dense || probe.gradient_layout != Layout::dense || !probe.left_out.empty() ||
        (probe.dtype && (dtypes.empty() || !has_only(*probe.dtype)))) {
      return Level::drop_in;
    }
    // A trace judges no values.
    const bool extreme = probe.plant || (probe.values.are_extreme() && probe.scenario != scenario::traced);
    return std::max(extreme || probe.integers || probe.argument ? Level::general : Level::stated,
                    scenario(probe.scenario).level);
  }

  /// Throws UsageError for a name that the workers do not know, as a replay file may hold.
  const ScenarioInfo& scenario(const std::string& name) const {
    const auto found = std::ranges::find(scenarios, name, &ScenarioInfo::name);
    if (found == scenarios.end()) throw core::UsageError("unknown scenario '" + name.substr(0, 40) + "'");
    return *found;
  }

  WARPVET_FIELDS(ProblemInfo, device, size_variables, inputs, rank, draws, filter_draws, fixed_inputs, dtypes,
                 arithmetic, transcendental, products, sorts, quantises, scales_freely, operations, scenarios,
                 overwritable, int_tolerance)
};

/// The edge cases of the problem's integer inputs, masks and float arguments, as a run of the reference shows them.
struct EdgeCases {
  std::vector<IntegerChange> integers;
  std::vector<FloatArgument> arguments;

  WARPVET_FIELDS(EdgeCases, integers, arguments)
};

/// What the reference would need at some sizes, found without running it.
struct Footprint {
  bool valid = false;
  std::int64_t largest = 0;          ///< Elements of the largest tensor that is not a weight.
  std::int64_t weights = 0;          ///< Elements of all weights.
  std::int64_t bytes = 0;            ///< Bytes of inputs, outputs and two copies of the weights.
  std::int64_t work = 0;             ///< Multiplications in products.
  std::int64_t reduction = 0;        ///< Terms in the longest sum.
  std::int64_t size = 0;             ///< As `bytes`, but with one copy of the weights.
  bool promised = true;              ///< The contract allows these sizes.
  std::vector<std::int64_t> inputs;  ///< Elements of each input and weight.
  std::int64_t output = 0;
  std::int64_t intermediate = 0;  ///< Elements of the largest result of an operation.
  std::int64_t operations = 0;

  std::int64_t largest_input() const { return inputs.empty() ? 0 : std::ranges::max(inputs); }
  std::int64_t largest_input_or_output() const { return std::max(largest_input(), output); }

  /// The limit is far above any device, and far enough below the top that the planner's sums cannot overflow.
  void check() const {
    std::vector<std::int64_t> amounts = inputs;
    amounts.insert(amounts.end(), {largest, weights, bytes, work, reduction, size, output, intermediate});
    for (const std::int64_t amount : amounts) {
      if (amount < 0 || amount > std::int64_t{1} << 56) throw core::Malformed("a footprint is out of range");
    }
  }

  WARPVET_FIELDS(Footprint, valid, largest, weights, bytes, work, reduction, size, promised, inputs, output,
                 intermediate, operations)
};

WARPVET_ENUM(SlotRole, parameter, buffer, attribute)

/// A tensor that a model keeps.
struct Slot {
  std::string name;
  core::Shape shape;
  SlotRole role = SlotRole::parameter;
  bool is_float = true;
  std::optional<double> constant;  ///< Its value, if all elements are equal.
  std::uint64_t contents = 0;      ///< A fingerprint that ignores the elements' order, and adds up over pieces.
  std::uint64_t bytes = 0;         ///< A fingerprint that depends on their order.
  bool in_state_dict = false;

  void check() const { core::checked_bytes(core::DType::u8, shape); }

  WARPVET_FIELDS(Slot, name, shape, role, is_float, constant, contents, bytes, in_state_dict)
};

/// How to build the reference's model at some sizes, and what it then holds.
struct Blueprint {
  core::Bytes recipe;  ///< The constructor's arguments and the form of the call. Only workers read it.
  std::vector<Slot> slots;

  WARPVET_FIELDS(Blueprint, recipe, slots)
};

/// New uniform values for a slot.
struct Refill {
  int slot = 0;
  std::int64_t stream = 0;
  double low = 0;
  double high = 0;

  WARPVET_FIELDS(Refill, slot, stream, low, high)
};

struct LabelledSlot {
  int slot = 0;
  std::string label;

  WARPVET_FIELDS(LabelledSlot, slot, label)
};

/// An argument of a call, or any other tensor that goes to a worker.
struct Input {
  std::string label;
  core::Tensor tensor;
  core::Shape strides;  ///< Of an argument, as the probe lays it out. The tensor itself is dense.

  WARPVET_FIELDS(Input, label, tensor, strides)
};

/// What to do with a model's slots in one run.
struct Setup {
  std::vector<Refill> refills;
  std::vector<LabelledSlot> returned;        ///< Their values after the call are results.
  std::vector<LabelledSlot> differentiated;  ///< Their gradients are results.
  std::vector<std::string> returned_inputs;  ///< Inputs whose values after the call are results.
  std::vector<int> kept_dtype;               ///< Attributes that a change of dtype leaves alone.
  std::vector<Input> loaded;                 ///< Given to the candidate's `load_state_dict` when it is built.
  std::vector<Input>
      followed;              ///< The candidate's outputs. Where they break a tie validly, the reference does the same.
  std::vector<int> changed;  ///< The weights that a scenario may change between calls.
  int draw = 0;              ///< If it is set, the generators are seeded by it just before the call.

  WARPVET_FIELDS(Setup, refills, returned, differentiated, returned_inputs, kept_dtype, loaded, followed, changed, draw)
};

}  // namespace warpvet::verify
