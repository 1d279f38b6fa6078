// Looks on the simulator for the source lines of faults that a GPU showed.
#pragma once

#include "verify/model/subject.hpp"

namespace warpvet::verify {

struct Sighting {
  Kind kind = Kind::wrong_value;
  Probe probe;

  WARPVET_FIELDS(Sighting, kind, probe)
};

/// For each, a fault with a line, if the simulator shows one that explains it.
std::vector<std::optional<Fault>> locate(Reference& reference, Subject& subject,
                                         const std::vector<Sighting>& sightings);

}  // namespace warpvet::verify
