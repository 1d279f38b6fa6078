// One check from start to end: it starts the workers, lets `verify` question them, and ends them.
#pragma once

#include "runner/process/fork_server.hpp"
#include "runner/protocol/messages.hpp"
#include "runner/sharing/shared_problems.hpp"
#include "verify/findings/locating.hpp"
#include "verify/judge.hpp"

namespace warpvet::runner {

// clang-format off
WARPVET_ENUM(Purpose,
  judge,
  time,     // The kernel has passed. The report holds only what it does while timed, and the laps.
  locate,   // The report holds only a line for each of the sightings.
  show,     // It holds only the tensors of the question's probe.
  measure)  // There is no kernel. The report holds only the problem's footprint.
// clang-format on

/// The one probe to ask, and the gate to file its faults under.
struct Question {
  std::string gate;
  verify::Probe probe;

  WARPVET_FIELDS(Question, gate, probe)
};

struct CheckRequest {
  Purpose purpose = Purpose::judge;
  Code problem;
  Code kernel;
  Sight problem_sight;
  Sight kernel_sight;
  WorkerSettings settings;
  std::string folder;        ///< It is made here, and the caller removes it. Oracles get folders beside it.
  std::string build_folder;  ///< One more that the candidate may write to, if set.
  verify::PolicyNames policy;
  Terms terms;
  std::int64_t seed = 0;
  bool fail_fast = false;
  bool thorough = false;             ///< See verify::Economy.
  double timeout = 0;                ///< Seconds for each call.
  std::optional<double> time_limit;  ///< Seconds for the whole check.
  std::int64_t memory_limit = 0;
  int timed_calls = 0;
  bool profile = false;           ///< Whether to profile a call after the timed ones.
  bool copies_weights = false;    ///< For timing. See Probe::copies_weights.
  bool shares_reference = false;  ///< With other checks that say so. No file that the problem reads may change.
  std::optional<Question> replay;
  std::vector<verify::Sighting> sightings;

  WARPVET_FIELDS(CheckRequest, purpose, problem, kernel, problem_sight, kernel_sight, settings, folder, build_folder,
                 policy, terms, seed, fail_fast, thorough, timeout, time_limit, memory_limit, timed_calls, profile,
                 copies_weights, shares_reference, replay, sightings)
};

/// What a check needs of the process that asks for it.
struct Host {
  std::function<core::Launcher&(int ordinal)> open_gpu;
  std::function<std::int64_t(int ordinal)> free_gpu_memory;
  std::function<void(std::string_view gate)> on_gate;
  /// Called often while waiting. It throws to abandon the check.
  std::function<void()> check_interrupt;
};

/// Returns the report, as docs/formats.md describes it, when the workers have ended.
core::Value run_check(ForkServer& fork_server, SharedProblems& problems, const CheckRequest& check, const Host& host);

}  // namespace warpvet::runner
