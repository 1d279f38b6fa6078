// Finds the lowest level at which a fault shows.
#pragma once

#include "verify/examining/examiner.hpp"
#include "verify/planning/shapes.hpp"

namespace warpvet::verify {

/// Most probes are asked at quick sizes in place of the stated ones. A fault there breaks the lowest level only if the
/// stated sizes show it too.
class Grader {
 public:
  Grader(Reference& reference, Examiner& examiner, Shapes& shapes)
      : reference_(reference), examiner_(examiner), shapes_(shapes) {}

  Level level_of(const Probe& probe, Kind kind, const Probe& base);
  /// The last fault's detail, if it may break the lowest level and the stated sizes could not be run to find out.
  const std::string& doubt() const { return doubt_; }

 private:
  bool needs_undefined_values(const Probe& probe, Kind kind);
  bool shows_at_stated_sizes(const Probe& probe, Kind kind, const Probe& base);
  bool shows_beyond_reach(const Probe& probe, Kind kind);
  bool repeats(const Probe& probe, Kind kind);

  Reference& reference_;
  Examiner& examiner_;
  Shapes& shapes_;
  std::vector<std::pair<Probe, Kind>> repeated_;
  std::string doubt_;
};

}  // namespace warpvet::verify
