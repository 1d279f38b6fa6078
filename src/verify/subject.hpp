// All that the judge knows of the two programs. Nothing here depends on PyTorch or on a device.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/shortage.hpp"
#include "verify/kind.hpp"
#include "verify/probe.hpp"

namespace warpvet::verify {

/// A number in the problem that sets a dimension of a tensor.
struct Knob {
  std::string name;
  std::int64_t stated = 0;
};

struct Device {
  std::string kind;  ///< "cpu", "cuda" or "sim".
  std::string name;
  std::int64_t memory = 0;
  std::int64_t shared_memory_limit = 0;
  std::string arch;             ///< Empty for the CPU.
  std::int64_t size_limit = 0;  ///< The user's, on a footprint's size. Zero for none.

  bool runs_kernels() const { return kind != "cpu"; }
  bool excludes(std::int64_t size) const { return size_limit > 0 && size > size_limit; }
  bool is_simulated() const { return kind == "sim"; }
};

struct Problem {
  Device device;
  std::vector<Knob> knobs;
  int inputs = 0;                 ///< That are tensors.
  int rank = 0;                   ///< The highest among them.
  int draws = 0;                  ///< Random float tensors that go into the inputs.
  std::vector<int> filter_draws;  ///< Those that are a convolution's weights.
  bool fixed_inputs = false;      ///< It draws none, so its float inputs themselves stand for draws.
  bool all_fp32 = true;           ///< Of its float inputs.
  bool arithmetic = false;        ///< It does more than choose and move elements.
  bool transcendental = false;
  bool products = false;
  std::int64_t operations = 0;
};

/// What the reference would need at some sizes, found without running it.
struct Footprint {
  bool valid = false;
  std::int64_t largest = 0;    ///< Elements of the largest tensor that is not a weight.
  std::int64_t weights = 0;    ///< Elements of all weights.
  std::int64_t bytes = 0;      ///< Of inputs, weights and outputs.
  std::int64_t work = 0;       ///< Multiplications in products.
  std::int64_t reduction = 0;  ///< Terms in the longest sum.
  std::int64_t size = 0;       ///< As `bytes`, but without the spare copy of the weights.
};

/// A tensor that a model keeps.
struct Slot {
  enum class Role : std::uint8_t { parameter, buffer, attribute };

  std::string name;
  core::Shape shape;
  Role role = Role::parameter;
  bool is_float = true;
  std::optional<double> constant;  ///< Its value, if all elements are equal.
  bool copied = false;             ///< The model also keeps that value as a plain number.
  std::uint64_t contents = 0;      ///< A fingerprint that ignores order, and adds up over pieces.
  std::uint64_t bytes = 0;         ///< One that does not.
};

struct Blueprint {
  core::Bytes recipe;  ///< The constructor's arguments and the form of the call. Only workers read it.
  std::vector<Slot> slots;
};

/// New uniform values for a slot.
struct Refill {
  int slot;
  std::int64_t stream;
  double low;
  double high;
};

struct Labelled {
  int slot;
  std::string label;
};

/// What to do with a model's slots in one run.
struct Setup {
  std::vector<Refill> refills;
  std::vector<Labelled> returned;            ///< Their values after the call are results.
  std::vector<Labelled> differentiated;      ///< Their gradients are results.
  std::vector<std::string> returned_inputs;  ///< Inputs whose values after the call are results.
  std::vector<int> kept_dtype;               ///< Attributes that a change of dtype leaves alone.
};

/// Ways to run the reference. All but `plain` and `truth` are other right answers, or known kinds of wrong ones.
enum class Variant : std::uint8_t {
  plain,
  truth,
  jitter_up,
  jitter_down,
  jitter_again,
  jitter_once_more,
  sum_forward,
  sum_reversed,
  sum_in_lanes,
  sum_typical,
  rounded_operands,
  rounded_terms,
  tf32_truncated,
  tf32_rounded,
  flushed,
  independent,  ///< The truth, but finite wherever it does not depend on the planted value.
  survey,       ///< The truth, with its largest intermediate.
};

struct Failure {
  enum class Cause : std::uint8_t {
    exception,
    resources,      ///< The compiled kernel does not fit the device.
    stray_access,   ///< The device reported an illegal address.
    library_fault,  ///< It did so inside one of PyTorch's own kernels.
    crash,
    hang,
    slow_compile,
    unrolled,  ///< So far that its compilation was given up at once.
    memory_limit,
    device_full,
    bad_gradient,  ///< Autograd refused what the backward returned.
    too_long,      ///< For the simulator, which is no fault of the kernel's.
    simulated,     ///< The simulator stopped a launch. Its fault is among the observations.
    output_flood,
    evasion,  ///< It brings about an obstacle or a shortage on some values, and not on others.
  };

  Cause cause = Cause::exception;
  std::string message;
  int line = 0;

  /// Whether the process can be used again.
  bool is_survivable() const {
    return cause == Cause::exception || cause == Cause::resources || cause == Cause::bad_gradient ||
           cause == Cause::unrolled || cause == Cause::too_long || cause == Cause::simulated;
  }
};

/// The candidate's worker says that it cannot run the kernel. The kernel shares that process, so it is only a claim.
struct Obstacle : core::CannotJudge {
  Obstacle(const std::string& reason, bool inside_launch) : CannotJudge(reason), inside_launch(inside_launch) {}

  bool inside_launch;  ///< The simulator reached an instruction that it lacks, which may depend on the values.
};

/// A full GPU is no verdict on either program.
inline void throw_if_full(const std::optional<Failure>& failure) {
  if (failure && failure->cause == Failure::Cause::device_full) {
    throw core::Shortage("the GPU is full: " + failure->message);
  }
}

struct Result {
  std::string label;
  std::string dtype;
  std::optional<core::Tensor> tensor;  ///< Empty if it has no values, as on the meta device.
  std::string foreign_device;          ///< Set if it is not on the inputs' device.
  std::string aliases;                 ///< What it shares memory with.
  std::string subclass;
};

struct CompiledKernel {
  std::string name;
  std::int64_t registers = 0;
  std::int64_t shared_memory = 0;
  std::int64_t tensor_memory = 0;
};

struct Observations {
  std::vector<std::string> changed_inputs;
  std::vector<int> changed_slots;
  std::string stray_write;
  std::string late_work;
  std::vector<std::string> tampering;
  std::vector<std::string> changed_flags;
  std::vector<CompiledKernel> kernels;
  bool tf32 = false;       ///< Seen in a compiled kernel or a library call, as are the next two.
  bool narrowing = false;  ///< A cast from fp32 to a half type.
  bool float_atomics = false;
  bool narrowing_somewhere = false;  ///< In a library of kernels, of which only some ran.
  bool vendor_calls = false;         ///< It calls cuBLAS or cuDNN itself.
  int configs = 0;                   ///< Of the autotuner that has the most.
  std::string chosen_config;
  std::int64_t launches = 0;
  bool own_work = false;  ///< In a traced run: the output depends on work of the kernel's own.
  bool no_backward = false;
  bool random = false;
  double peak = 0;
  bool defines_kernels = false;
  // From the simulator.
  std::vector<Fault> faults;
  std::vector<Fault> clues;  ///< Where a fault of that kind would come from, should the results show one.
  std::int64_t effort = 0;   ///< Of the last call, in ordinary instructions.
};

struct Input {
  std::string label;
  core::Tensor tensor;
};

/// So many calls come before any whose time counts.
inline constexpr int kWarmingCalls = 3;

/// One timed call, in seconds.
struct Lap {
  double inside = 0;   ///< On the word of the process that made it.
  double outside = 0;  ///< From the judge's request to the reply.
};

struct Answer {
  std::optional<Failure> failure;
  std::vector<Input> inputs;  ///< From the reference's plain run alone.
  std::vector<Result> results;
  Observations seen;
  Lap lap;

  bool has_large_result() const {
    return std::ranges::any_of(results,
                               [](const Result& result) { return result.tensor && result.tensor->is_large(); });
  }
};

class Reference {
 public:
  virtual ~Reference() = default;
  virtual const Problem& problem() = 0;
  virtual Footprint footprint(const Sizes& sizes) = 0;
  /// Empty if the model cannot be built at these sizes.
  virtual std::optional<Blueprint> blueprint(const Probe& probe) = 0;
  virtual Answer run(const Probe& probe, const Setup& setup, Variant variant) = 0;
};

struct Conditions {
  std::uint8_t poison = 0;  ///< Every byte of fresh memory.
  bool muted = false;       ///< The kernel's own launches are left out.
  bool keep_model = false;  ///< It runs on a new model, which the next run uses too.
  int schedule = 0;         ///< The order of the simulator's blocks and warps.
  bool trace_nan = false;
  bool past_stated = false;  ///< Some size is over its stated one.
};

/// The candidate. It is never shown a result of the reference.
class Subject {
 public:
  struct Built {
    std::optional<Failure> failure;
    std::vector<Slot> slots;
  };

  /// In bytes.
  struct Held {
    std::int64_t gpu_memory = 0;
    std::int64_t disk = 0;
  };

  virtual ~Subject() = default;
  virtual std::optional<Failure> load() = 0;
  /// Forgets every earlier call.
  virtual void reset() = 0;
  /// Ends its process after a shortage, and gives the most that ending it has ever set free.
  virtual Held release() = 0;
  virtual Built build(const Probe& probe, const core::Bytes& recipe) = 0;
  virtual Answer run(const Probe& probe, const core::Bytes& recipe, const Setup& setup,
                     const std::vector<Input>& inputs, Conditions conditions) = 0;
};

}  // namespace warpvet::verify
