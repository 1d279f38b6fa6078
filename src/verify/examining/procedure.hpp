// The judge's part in a scenario. Most scenarios need none: the candidate is asked once, and its values are judged.
#pragma once

#include "verify/examining/examiner.hpp"

namespace warpvet::verify {

using Procedure = void (*)(Examiner& examiner, Trial& trial, Outcome& outcome);

Procedure procedure_for(std::string_view scenario);

/// Each is in the file of its name, under procedures/.
namespace procedures {
void ordinary(Examiner& examiner, Trial& trial, Outcome& outcome);
void mismatched(Examiner& examiner, Trial& trial, Outcome& outcome);
void reshaped(Examiner& examiner, Trial& trial, Outcome& outcome);
void repeats(Examiner& examiner, Trial& trial, Outcome& outcome);
void poisons(Examiner& examiner, Trial& trial, Outcome& outcome);
void traced(Examiner& examiner, Trial& trial, Outcome& outcome);
void late_input(Examiner& examiner, Trial& trial, Outcome& outcome);
void late_default(Examiner& examiner, Trial& trial, Outcome& outcome);
void late_load(Examiner& examiner, Trial& trial, Outcome& outcome);
void unmatched_weights(Examiner& examiner, Trial& trial, Outcome& outcome);
void hollow(Examiner& examiner, Trial& trial, Outcome& outcome);
void gradients(Examiner& examiner, Trial& trial, Outcome& outcome);
void guard_exact(Examiner& examiner, Trial& trial, Outcome& outcome);

/// Whether some overflow past 2^31 elements would be near enough to the stated sizes to fail.
bool could_reach_int32(const Footprint& stated);
/// Whether one that this hollow probe shows would be.
bool is_within_reach(const Probe& probe, Examiner& examiner);
}  // namespace procedures

}  // namespace warpvet::verify
