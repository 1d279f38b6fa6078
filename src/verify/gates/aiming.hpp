// Probes at the constants that the kernel and its host code compare with.
#pragma once

#include "verify/gates/inquiry.hpp"

namespace warpvet::verify {

/// The probe with values round each threshold.
void aim_values(Inquiry& inquiry, const Probe& probe);
/// Sizes at and past each threshold that no probe has passed, or that guards code which no probe has reached.
void aim_sizes(Inquiry& inquiry);

}  // namespace warpvet::verify
