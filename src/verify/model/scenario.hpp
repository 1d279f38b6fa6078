// A scenario is what is done before, round and after a call. The workers act each out, from its file in
// python/warpvet/worker/scenarios, and tell the judge which there are.
#pragma once

#include "verify/model/level.hpp"

namespace warpvet::verify {

struct ScenarioInfo {
  std::string name;
  std::string description;         ///< For a finding. It may be empty.
  std::string gate;                ///< If set, that gate asks it of the base probe, after its own probes.
  bool differentiates = false;     ///< Gradients are among its results.
  bool may_be_refused = false;     ///< An exception of the forward under it only warns.
  Level level = Level::stated;     ///< The lowest that asks it.
  bool is_hollow = false;          ///< Its large tensors have no memory of their own, so it has no results.
  bool concerns_reference = true;  ///< Otherwise the reference's run is the ordinary one.

  WARPVET_FIELDS(ScenarioInfo, name, description, gate, differentiates, may_be_refused, level, is_hollow,
                 concerns_reference)
};

/// The scenarios that the judge asks for by name.
namespace scenario {
inline constexpr std::string_view ordinary = "ordinary";
inline constexpr std::string_view tuning = "tuning";
inline constexpr std::string_view gradients = "gradients";
inline constexpr std::string_view shared_gradient = "shared_gradient";
inline constexpr std::string_view mismatched = "mismatched";
inline constexpr std::string_view repeats = "repeats";
inline constexpr std::string_view poisons = "poisons";
inline constexpr std::string_view guard_end = "guard_end";
inline constexpr std::string_view guard_start = "guard_start";
inline constexpr std::string_view late_input = "late_input";
inline constexpr std::string_view late_output = "late_output";
inline constexpr std::string_view late_default = "late_default";
inline constexpr std::string_view late_reader = "late_reader";
inline constexpr std::string_view late_load = "late_load";
inline constexpr std::string_view late_default_after_load = "late_default_after_load";
inline constexpr std::string_view traced = "traced";
inline constexpr std::string_view after_training = "after_training";
inline constexpr std::string_view reshaped = "reshaped";
inline constexpr std::string_view second_backward = "second_backward";
inline constexpr std::string_view second_forward = "second_forward";
inline constexpr std::string_view tuning_backward = "tuning_backward";
inline constexpr std::string_view repeats_backward = "repeats_backward";
inline constexpr std::string_view poisons_backward = "poisons_backward";
inline constexpr std::string_view guard_end_backward = "guard_end_backward";
inline constexpr std::string_view guard_start_backward = "guard_start_backward";
inline constexpr std::string_view guard_exact = "guard_exact";
inline constexpr std::string_view loaded_weights = "loaded_weights";
inline constexpr std::string_view stepped_weights = "stepped_weights";
inline constexpr std::string_view overwritten_weights = "overwritten_weights";
inline constexpr std::string_view unmatched_weights = "unmatched_weights";
inline constexpr std::string_view hollow = "hollow";
inline constexpr std::string_view hollow_backward = "hollow_backward";
}  // namespace scenario

}  // namespace warpvet::verify
