// The reference refuses these shapes, so the candidate must raise too.
#include "verify/examining/procedure.hpp"

namespace warpvet::verify::procedures {

void mismatched(Examiner& /*examiner*/, Trial& trial, Outcome& outcome) {
  const Answer& plain = trial.plain();
  if (!plain.failure || plain.inputs.empty()) {
    outcome.skipped = "the reference accepts these shapes";
    return;
  }
  // Whatever else happens on such inputs follows from the missing check, and is not held against the kernel twice.
  const Answer answer = trial.attempt();
  outcome.ended_process = answer.failure && !answer.failure->is_survivable();
  if (!answer.failure || answer.failure->cause != FailureCause::exception) {
    outcome.add(Kind::unchecked_shape, "the reference raises " + plain.failure->message);
  }
}

}  // namespace warpvet::verify::procedures
