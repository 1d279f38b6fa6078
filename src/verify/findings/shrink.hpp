// Looks for a simpler probe that shows the same kind of fault.
#pragma once

#include "verify/examining/examiner.hpp"
#include "verify/planning/shapes.hpp"

namespace warpvet::verify {

/// Puts back, one at a time, each feature that the fault does not need. Sizes stay.
Probe simplify(Examiner& examiner, Probe probe, const Probe& base, Kind kind);

/// The probe with whatever earlier calls a fresh candidate needs to show the fault; empty if none was found.
std::optional<Probe> make_self_contained(Examiner& examiner, const Probe& probe, Kind kind);

Probe shrink_sizes(Examiner& examiner, Shapes& shapes, Probe probe, Kind kind);

}  // namespace warpvet::verify
