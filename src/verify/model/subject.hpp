// The two programs, as the judge sees them. Nothing here depends on PyTorch or on a device.
#pragma once

#include "verify/model/answer.hpp"
#include "verify/model/problem.hpp"

namespace warpvet::verify {

// clang-format off
/// Ways to run the reference. numerics/witnesses.cpp and diagnoses.cpp say when each is used.
WARPVET_ENUM(Variant,
  plain,
  truth,        // In fp64.
  independent,  // The truth, but finite wherever it does not depend on the planted value.
  survey,       // The truth, with its largest intermediate.
  // Other right answers.
  jitter_up, jitter_down, jitter_again, jitter_once_more, jitter_fourth, jitter_fifth,
  half_jitter_up, half_jitter_down, half_jitter_again_up, half_jitter_again_down, half_jitter_last_up,
  half_jitter_last_down,
  sum_forward, sum_reversed, sum_in_lanes, sum_typical, sum_by_warps,
  rounded_operands, rounded_terms, fp8_totals,
  steps_up, steps_down, half_steps_up, half_steps_down, coarse_steps_up, coarse_steps_down,
  ties_first, ties_last, ties_shuffled,
  // The operands of products are moved eight times as far as TF32 would move them.
  tf32_up, tf32_down, tf32_again_up, tf32_again_down, tf32_last_up, tf32_last_down,
  // Known kinds of wrong answer.
  tf32_truncated, tf32_rounded, flushed,
  functions_scattered, functions_biased, tanh_scattered, tanh_biased,  // Approximate instructions and plain formulas.
  gelu_tanh, gelu_sigmoid, gelu_erf,
  halves_away, halves_up, halves_down, halves_inward, halves_even)
// clang-format on

class Reference {
 public:
  virtual ~Reference() = default;
  virtual const ProblemInfo& problem() = 0;
  virtual Footprint footprint(const Sizes& sizes) = 0;
  /// Empty if the model cannot be built at these sizes.
  virtual std::optional<Blueprint> blueprint(const Probe& probe) = 0;
  /// What these slots of the probe's model hold when it is built, under their names.
  virtual std::vector<Input> weights(const Probe& probe, const std::vector<int>& slots) = 0;
  virtual Answer run(const Probe& probe, const Setup& setup, Variant variant) = 0;
  virtual EdgeCases edge_cases(const Probe& probe) = 0;
};

/// What may differ between two runs of the candidate on one probe.
struct Conditions {
  std::uint8_t poison = 0;  ///< Every byte of fresh memory holds this.
  bool muted = false;       ///< The kernel's own launches are left out.
  bool keep_model = false;  ///< It runs on a new model, which the next run uses too.
  int schedule = 0;         ///< Seeds the order of the simulator's blocks and warps.
  bool trace_nan = false;
  std::optional<Element> sought;  ///< The simulator is to find the store that writes it.
  bool past_stated = false;       ///< Some size is over its stated one.
  bool far_past_stated = false;   ///< So far that the call may be given up, if it would take long.
  bool is_aimed = false;          ///< That size lies at one of the kernel's own thresholds, and is worth more time.
  bool near_strides = false;      ///< A hollow view's strides stay too short to overflow.
  bool is_patient = false;        ///< It is known to need seconds of the GPU, and so far longer on a shared one.
  bool is_decisive = false;       ///< An overflow in it would fail the kernel, so it is followed much further.

  WARPVET_FIELDS(Conditions, poison, muted, keep_model, schedule, trace_nan, sought, past_stated, far_past_stated,
                 is_aimed, near_strides, is_patient, is_decisive)
};

/// The candidate's worker says that it cannot run the kernel. The kernel shares that process, so it is only a claim.
struct Obstacle : core::CannotJudge {
  Obstacle(const std::string& reason, bool inside_launch) : CannotJudge(reason), inside_launch(inside_launch) {}

  bool inside_launch;  ///< The simulator reached an instruction that it lacks, which may depend on the values.
};

/// The candidate. It is never shown a result of the reference. Any method may throw Obstacle or Shortage.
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

  /// Of all its runs so far.
  LineCoverage coverage;
};

}  // namespace warpvet::verify
