// An error that shows only when the default stream is held back comes from work that was put on it.
#include "verify/examining/procedure.hpp"

namespace warpvet::verify::procedures {

void late_default(Examiner& examiner, Trial& trial, Outcome& outcome) {
  for (const std::string_view other : {scenario::late_input, scenario::late_output}) {
    const Outcome& earlier = examiner.examine(trial.probe().under(other));
    if (!earlier.sound() || earlier.has(Kind::late_work))
      return void(outcome.skipped = "its work is out of order anyway");
  }
  ordinary(examiner, trial, outcome);
  if (outcome.answered && (!outcome.sound() || outcome.has(Kind::late_work))) {
    outcome.faults = {
        {Kind::wrong_stream, "it leaves work on the default stream, which the caller's does not wait for"}};
  }
}

}  // namespace warpvet::verify::procedures
