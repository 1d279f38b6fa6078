// An error that shows only when the inputs arrive late is a fault of ordering.
#include "verify/examining/procedure.hpp"

namespace warpvet::verify::procedures {

void late_input(Examiner& examiner, Trial& trial, Outcome& outcome) {
  ordinary(examiner, trial, outcome);
  // The scenario warms the kernel with other values first, so that must not be what breaks it.
  const Probe warmed = trial.probe().under(scenario::ordinary).with(&Probe::earlier_calls, 1);
  if (!outcome.answered || outcome.sound()) return;
  if (examiner.examine(warmed).sound()) {
    outcome.faults = {{Kind::wrong_stream, "it reads its inputs before they arrive; " + outcome.faults.back().detail}};
  } else {
    std::erase_if(outcome.faults, [&](const Fault& fault) { return !examiner.examine(warmed).has(fault.kind); });
  }
}

}  // namespace warpvet::verify::procedures
