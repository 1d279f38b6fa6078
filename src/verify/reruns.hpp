// The scenarios that compare the candidate with itself. Each starts from its first answer to the trial.
#pragma once

#include "verify/outcome.hpp"
#include "verify/trial.hpp"

namespace warpvet::verify {

void check_repeats(Trial& trial, const Answer& first, Outcome& outcome);
void check_poisons(Trial& trial, const Answer& first, Outcome& outcome);
void check_own_work(Trial& trial, const Answer& first, Outcome& outcome);

}  // namespace warpvet::verify
