// Judges how the candidate behaved, apart from the values it gave.
#pragma once

#include "verify/examining/trial.hpp"
#include "verify/model/outcome.hpp"

namespace warpvet::verify {

/// What was seen in passing: changed inputs, stray writes, shared buffers, tampering, the kernels' resources.
void judge_behaviour(const Trial& trial, const Answer& answer, Outcome& outcome);

/// For a run that gave no answer. If `may_refuse`, a clear exception or a limit is only a refusal.
void judge_failure(const Failure& failure, bool may_refuse, Outcome& outcome);

}  // namespace warpvet::verify
