// Every message between the judge and a worker. `make protocol` writes python/warpvet/protocol/messages.py from these.
#pragma once

#include "verify/model/subject.hpp"

namespace warpvet::runner {

/// A problem or a kernel: its source, or else the pickles of a callable and its examples.
struct Code {
  std::optional<std::string> source;
  std::string inherited;  ///< Source whose definitions a kernel may use without making them.
  std::optional<core::Bytes> callable;
  std::optional<core::Bytes> examples;
  std::vector<std::string> search_path;

  WARPVET_FIELDS(Code, source, inherited, callable, examples, search_path)
};

/// What all the workers of a check are told alike.
struct WorkerSettings {
  std::string device;
  std::optional<std::string> arch;
  std::map<std::string, std::string> environment;
  std::int64_t size_limit = 0;

  WARPVET_FIELDS(WorkerSettings, device, arch, environment, size_limit)
};

/// What a contract requires of one dimension of an argument.
struct DimensionRule {
  std::string text;         ///< As the user wrote it.
  std::string argument;     ///< A name, or a position from zero.
  std::optional<int> axis;  ///< Empty if `argument` names a size in the problem's source.
  verify::SizeLimits limits;

  WARPVET_FIELDS(DimensionRule, text, argument, axis, limits)
};

/// What it requires of an argument's values, which are also finite.
struct ValueRule {
  std::string text;
  std::string argument;
  std::optional<double> low;
  std::optional<double> high;
  bool above_low = false;  ///< The bound itself is left out.
  bool below_high = false;
  bool unique = false;  ///< No integer repeats within a row.

  WARPVET_FIELDS(ValueRule, text, argument, low, high, above_low, below_high, unique)
};

/// The part of a contract that is about the problem's arguments. Only the oracle is told it.
struct Terms {
  std::vector<std::string> fixed;
  std::vector<std::string> may_overwrite;
  std::vector<DimensionRule> dimensions;
  std::vector<ValueRule> values;
  std::vector<core::DType> dtypes;
  std::int64_t int_tolerance = 0;

  WARPVET_FIELDS(Terms, fixed, may_overwrite, dimensions, values, dtypes, int_tolerance)
};

WARPVET_ENUM(Role, oracle, candidate, timed_reference, timed_kernel)

/// A worker's first request. The oracle replies with a ProblemInfo, and the others with Done.
struct Open {
  Role role = Role::oracle;
  Code code;
  WorkerSettings settings;
  std::string build_folder;
  bool all_queues = false;  ///< See Observations::needs_all_queues.
  bool tf32 = false;        ///< A timed program may let cuDNN use TF32, as it does by default.
  Terms terms;

  WARPVET_FIELDS(Open, role, code, settings, build_folder, all_queues, tf32, terms)
};

struct Done {
  WARPVET_FIELDS(Done)
};

// Requests to the oracle.

/// The reply is a Footprint.
struct Measure {
  verify::Sizes sizes;

  WARPVET_FIELDS(Measure, sizes)
};

/// The reply is a Blueprint.
struct Describe {
  verify::Probe probe;

  WARPVET_FIELDS(Describe, probe)
};

/// The reply is EdgeCases.
struct FindEdgeCases {
  verify::Probe probe;

  WARPVET_FIELDS(FindEdgeCases, probe)
};

/// The reply is Weights.
struct ReadWeights {
  verify::Probe probe;
  std::vector<int> slots;

  WARPVET_FIELDS(ReadWeights, probe, slots)
};

struct Weights {
  std::vector<verify::Input> tensors;

  WARPVET_FIELDS(Weights, tensors)
};

/// In place of any reply of the oracle's, if the contract does not fit the problem.
struct BadContract {
  std::string reason;

  WARPVET_FIELDS(BadContract, reason)
};

/// The reply is an Answer.
struct RunReference {
  verify::Probe probe;
  verify::Setup setup;
  verify::Variant variant = verify::Variant::plain;
  /// Earlier runs changed these slots. They count as changed here too, since a kernel's may differ by a rounding.
  std::vector<std::string> updated_slots;

  WARPVET_FIELDS(RunReference, probe, setup, variant, updated_slots)
};

/// The reply is Sealed.
struct Seal {
  std::vector<verify::Input> inputs;
  std::int64_t key = 0;

  WARPVET_FIELDS(Seal, inputs, key)
};

/// An input whose bytes make sense only with a key.
struct SealedInput {
  std::string label;
  std::string dtype;
  core::Shape shape;
  core::Tensor data;

  WARPVET_FIELDS(SealedInput, label, dtype, shape, data)
};

struct Sealed {
  std::vector<SealedInput> inputs;

  WARPVET_FIELDS(Sealed, inputs)
};

// Requests to the candidate.

/// Loads the kernel's file again. The reply is Done.
struct Reset {
  WARPVET_FIELDS(Reset)
};

/// The reply is Built. A timed worker takes this request too.
struct Build {
  verify::Probe probe;
  core::Bytes recipe;

  WARPVET_FIELDS(Build, probe, recipe)
};

struct Built {
  std::vector<verify::Slot> slots;

  WARPVET_FIELDS(Built, slots)
};

/// The reply is an Answer.
struct RunKernel {
  verify::Probe probe;
  core::Bytes recipe;
  verify::Setup setup;
  std::vector<verify::Input> inputs;
  verify::Conditions conditions;

  WARPVET_FIELDS(RunKernel, probe, recipe, setup, inputs, conditions)
};

// Requests to a timed worker. One timed call is a Stage, a Go and a Collect.

/// The reply is Done.
struct Stage {
  verify::Probe probe;
  core::Bytes recipe;
  verify::Setup setup;
  std::vector<SealedInput> inputs;

  WARPVET_FIELDS(Stage, probe, recipe, setup, inputs)
};

/// The reply is Finished.
struct Go {
  std::int64_t key = 0;
  bool warming = false;

  WARPVET_FIELDS(Go, key, warming)
};

struct Finished {
  double seconds = 0;
  std::map<std::string, std::int64_t> fingerprints;  ///< One for each output, by its label.

  WARPVET_FIELDS(Finished, seconds, fingerprints)
};

/// The reply is an Answer.
struct Collect {
  WARPVET_FIELDS(Collect)
};

/// Makes one more call under PyTorch's profiler. The reply is Coverage.
struct Profile {
  WARPVET_FIELDS(Profile)
};

struct Coverage {
  std::int64_t kernels = 0;
  std::int64_t own_kernels = 0;
  std::int64_t nanoseconds = 0;
  std::int64_t own_nanoseconds = 0;

  WARPVET_FIELDS(Coverage, kernels, own_kernels, nanoseconds, own_nanoseconds)
};

// In place of any reply, a worker may send a Failure or this.

/// The worker, and not the code that it ran, is in trouble.
struct CannotRun {
  std::string reason;
  bool inside_launch = false;

  WARPVET_FIELDS(CannotRun, reason, inside_launch)
};

// Before its reply, it may send any number of these.

/// Time that goes to compiling, or to our own set-up, counts against a longer deadline.
struct Compiling {
  bool active = false;

  WARPVET_FIELDS(Compiling, active)
};

/// Each call of the kernel gets the whole timeout.
struct NewCall {
  WARPVET_FIELDS(NewCall)
};

using Requests = std::tuple<Open, Measure, Describe, FindEdgeCases, ReadWeights, RunReference, Seal, Reset, Build,
                            RunKernel, Stage, Go, Collect, Profile>;
using Replies =
    std::tuple<Done, verify::ProblemInfo, verify::Footprint, verify::Blueprint, verify::EdgeCases, Weights, BadContract,
               verify::Answer, Sealed, Built, Finished, Coverage, verify::Failure, CannotRun, Compiling, NewCall>;

}  // namespace warpvet::runner
