// Decides by experiment whether the kernel is to blame for what stops it from being judged.
#pragma once

#include "verify/examining/trial.hpp"

namespace warpvet::verify {

/// The candidate's answer to the trial. An obstacle or a shortage is thrown on, unless it comes and goes with the
/// values: then it is the kernel's way to dodge a probe, and the answer is a failure.
Answer attempt_with_control(Reference& reference, Subject& subject, Trial& trial);

/// After a shortage. A fault if the candidate held so much that it was the cause.
std::optional<Fault> find_hoarding(Reference& reference, Subject& subject);

}  // namespace warpvet::verify
