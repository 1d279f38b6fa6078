#pragma once

#include "runner/nursery.hpp"
#include "verify/judge.hpp"

namespace warpvet::runner {

struct Check {
  core::Value problem;  ///< Each worker's first request. The judge does not look inside.
  core::Value kernel;
  std::string folder;        ///< Empty, and removed by the caller afterwards.
  std::string build_folder;  ///< One more that the candidate may write to, if set.
  double timeout;
  std::int64_t memory_limit;
  verify::JudgeOptions options;
  std::optional<std::pair<std::string_view, verify::Probe>> replay;  ///< A gate, and the one probe to ask.
  std::function<core::Launcher&(int ordinal)> open_gpu;
  std::function<void()> check_interrupt;
};

/// Starts the two workers, judges, and returns the report when both have ended.
core::Value run_check(Nursery& nursery, const Check& check);

}  // namespace warpvet::runner
