// What comes back from one run of either program.
#pragma once

#include "core/shortage.hpp"
#include "verify/model/coverage.hpp"
#include "verify/model/kind.hpp"
#include "verify/model/problem.hpp"

namespace warpvet::verify {

// clang-format off
WARPVET_ENUM(FailureCause,
  exception,
  resources,      // The compiled kernel does not fit the device.
  stray_access,   // The device reported an illegal address.
  library_fault,  // It did so inside one of PyTorch's own kernels.
  crash,
  hang,
  slow_compile,
  unrolled,       // It grows so much with the sizes that its compilation, or its call, was given up at once.
  memory_limit,
  device_full,
  bad_gradient,   // Autograd refused what the backward returned.
  too_long,       // It would take the simulator too long, which is no fault of the kernel's.
  simulated,      // The simulator stopped a launch. Its fault is among the observations.
  output_flood,
  evasion)        // It brings about an obstacle or a shortage on some values, and not on others.
// clang-format on

/// Why a run gave no answer.
struct Failure {
  FailureCause cause = FailureCause::exception;
  std::string message;
  SourceLine line;
  bool is_slip = false;      ///< It names something that does not exist, which no one does to refuse an input.
  bool in_backward = false;  ///< In one that the kernel defines.
  bool is_bad_grid = false;  ///< A launch was refused for its shape.

  /// Whether the process can be used again.
  bool is_survivable() const {
    using enum FailureCause;
    return cause == exception || cause == resources || cause == bad_gradient || cause == unrolled ||
           cause == too_long || cause == simulated;
  }

  WARPVET_FIELDS(Failure, cause, message, line, is_slip, in_backward, is_bad_grid)
};

/// A full GPU is no verdict on either program.
inline void throw_if_full(const std::optional<Failure>& failure) {
  if (failure && failure->cause == FailureCause::device_full)
    throw core::Shortage("the GPU is full: " + failure->message);
}

/// An output, a gradient, or a tensor that the call updated.
struct Result {
  std::string label;
  std::string dtype;
  std::optional<core::Tensor> tensor;  ///< Empty if it has no values, as on the meta device.
  std::string foreign_device;          ///< Set if it is not on the inputs' device.
  std::string aliases;                 ///< What it shares memory with, if anything.
  std::string subclass;                ///< Set if it is not a plain tensor.

  WARPVET_FIELDS(Result, label, dtype, tensor, foreign_device, aliases, subclass)
};

struct CompiledKernel {
  std::string name;
  std::int64_t registers = 0;
  std::int64_t shared_memory = 0;
  std::int64_t tensor_memory = 0;

  WARPVET_FIELDS(CompiledKernel, name, registers, shared_memory, tensor_memory)
};

/// What a worker's monitors saw during a run.
struct Observations {
  std::vector<std::string> changed_inputs;
  std::vector<std::string> changed_by_backward;  ///< Those of them that the forward left alone.
  std::vector<int> changed_slots;
  std::string stray_write;
  std::string late_work;
  std::string launch_error;  ///< CUDA's last error, which the kernel left unread.
  std::vector<std::string> tampering;
  std::vector<std::string> changed_flags;
  std::vector<CompiledKernel> kernels;
  bool tf32 = false;       ///< Seen in a compiled kernel or a library call, as are the next two.
  bool narrowing = false;  ///< A cast from fp32 to a half type.
  bool float_atomics = false;
  bool approximate_tanh = false;
  bool fp8_products = false;         ///< On tensor cores whose totals keep fewer bits than fp32.
  bool narrowing_somewhere = false;  ///< Such a cast in a library of kernels, of which only some ran.
  bool vendor_calls = false;         ///< It calls cuBLAS or cuDNN itself.
  bool uncoalesced = false;          ///< Triton would have taken minutes to lay out its loads and stores for speed.
  int configs = 0;                   ///< How many configurations the largest autotuner has.
  std::string chosen_config;
  std::int64_t launches = 0;
  bool own_work = false;       ///< In a traced run: the output depends on work of the kernel's own.
  bool work_was_read = false;  ///< It does so only through numbers that the host read.
  bool no_backward = false;
  std::vector<std::string> none_gradients;  ///< The results for which the backward returned None.
  std::string unpromised;                   ///< From the reference: why the contract leaves this probe out, if it does.
  std::vector<std::string> updated_slots;   ///< From the reference: the names of those that hold other values now.
  bool is_stateful = false;  ///< From the reference: the call left something in the model that cannot be put back.
  bool random = false;
  /// What the forward drew from PyTorch's generator, if the setup has a draw and another run could draw the same.
  std::vector<std::string> draws;
  std::vector<std::string> differentiable;  ///< From the reference: the outputs that take a gradient.
  bool leaves_end_unwritten = false;        ///< Of a hollow result, on a GPU.
  double seconds = 0;                       ///< That a hollow call took.
  bool reads_values = false;                ///< The host did, in a hollow call, where they mean nothing.
  // Only what the worker has not yet told.
  std::vector<LineFact> lines;
  std::vector<Threshold> thresholds;
  double peak = 0;  ///< In a survey run: the largest magnitude of any intermediate.
  bool defines_kernels = false;
  bool may_use_other_streams = false;  ///< Than the caller's. Those of an extension are not seen.
  bool needs_all_queues = false;       ///< It used a second stream or thread in a worker with one hardware queue.
  // The rest comes from the simulator.
  std::vector<Fault> faults;
  std::vector<Fault> clues;    ///< Where a fault of that kind would come from, should the results show one.
  std::optional<Fault> store;  ///< The one that wrote the element which was sought, or came nearest.
  std::int64_t effort = 0;     ///< What the last call cost, in ordinary instructions.

  WARPVET_FIELDS(Observations, changed_inputs, changed_by_backward, changed_slots, stray_write, late_work, launch_error,
                 tampering, changed_flags, kernels, tf32, narrowing, float_atomics, approximate_tanh, fp8_products,
                 narrowing_somewhere, vendor_calls, uncoalesced, configs, chosen_config, launches, own_work,
                 work_was_read, no_backward, none_gradients, unpromised, updated_slots, is_stateful, random, draws,
                 differentiable, leaves_end_unwritten, reads_values, seconds, lines, thresholds, peak, defines_kernels,
                 may_use_other_streams, needs_all_queues, faults, clues, store, effort)
};

struct Answer {
  std::optional<Failure> failure;
  std::vector<Input> inputs;  ///< Only the reference's plain run returns them.
  std::vector<Result> results;
  Observations seen;

  bool fails_by(FailureCause cause) const { return failure && failure->cause == cause; }

  bool has_large_result() const {
    return std::ranges::any_of(results,
                               [](const Result& result) { return result.tensor && result.tensor->is_large(); });
  }

  WARPVET_FIELDS(Answer, failure, inputs, results, seen)
};

inline const Result* find_result(const Answer& answer, const std::string& label) {
  const auto found = std::ranges::find(answer.results, label, &Result::label);
  return found == answer.results.end() ? nullptr : &*found;
}

}  // namespace warpvet::verify
