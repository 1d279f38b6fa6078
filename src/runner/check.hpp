#pragma once

#include "runner/nursery.hpp"
#include "verify/judge.hpp"

namespace warpvet::runner {

struct Check {
  enum class Purpose : std::uint8_t {
    judge,
    time,     ///< The kernel has passed. The report holds only what it does while timed, and the laps.
    measure,  ///< There is no kernel. The report holds only the problem's footprint.
  };

  Purpose purpose;
  core::Value problem;  ///< Each worker's first request. The judge does not look inside.
  core::Value kernel;
  Sight problem_sight;
  Sight kernel_sight;
  std::string folder;        ///< It is made here, and removed by the caller afterwards.
  std::string build_folder;  ///< One more that the candidate may write to, if set.
  double timeout;
  std::int64_t memory_limit;
  int timed_calls;
  bool profile;  ///< After the timed calls.
  verify::JudgeOptions options;
  std::optional<std::pair<std::string_view, verify::Probe>> replay;  ///< A gate, and the one probe to ask.
  std::function<core::Launcher&(int ordinal)> open_gpu;
  std::function<std::int64_t(int ordinal)> free_gpu_memory;
  std::function<void()> check_interrupt;
};

/// Starts the workers, and returns the report when they have ended.
core::Value run_check(Nursery& nursery, const Check& check);

}  // namespace warpvet::runner
