#pragma once

#include <functional>

#include "verify/examining/examiner.hpp"
#include "verify/findings/report.hpp"

namespace warpvet::verify {

struct JudgeOptions {
  Policy policy;
  std::int64_t seed = 0;
  bool fail_fast = false;
  bool thorough = false;  ///< See Economy.
  std::function<void(std::string_view gate)> on_gate;
  OpenSimulator open_simulator;
};

/// Holds the subject to every selected gate. What stops the judging is in the report, not thrown.
Report judge(Reference& reference, Subject& subject, const JudgeOptions& options);

/// Asks one probe again, and files what it shows under `gate`.
Report replay(Reference& reference, Subject& subject, const JudgeOptions& options, std::string_view gate,
              const Probe& probe);

}  // namespace warpvet::verify
