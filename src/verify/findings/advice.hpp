#pragma once

#include "verify/findings/report.hpp"

namespace warpvet::verify {

/// Adds the advice that follows from what the cause's probe needs, and any declaration that would leave that out.
/// `base` is the probe that it was simplified towards.
void advise(Cause& cause, const Probe& base, const ProblemInfo& problem);

}  // namespace warpvet::verify
