// Which parts of the kernel's source the probes have reached, and the constants that might lead to the rest.
#pragma once

#include <map>

#include "verify/model/kind.hpp"

namespace warpvet::verify {

// clang-format off
WARPVET_ENUM(Aspect,
  statement,     // The host ran it, or a compiler took it into some kernel.
  instructions,  // The simulator ran what it was compiled to.
  mask,
  branch)
// clang-format on

struct LineFact {
  SourceLine line;
  Aspect aspect = Aspect::statement;
  bool taken = false;
  bool not_taken = false;  ///< Of a mask or a branch.

  WARPVET_FIELDS(LineFact, line, aspect, taken, not_taken)
};

/// A constant that the kernel or its host code compares something with.
struct Threshold {
  double value = 0;
  bool may_be_size = false;
  bool may_be_value = false;
  bool is_equality = false;
  // The lines that the comparison chooses among.
  std::string file;
  int first_line = 0;
  int last_line = 0;

  bool operator==(const Threshold&) const = default;
  WARPVET_FIELDS(Threshold, value, may_be_size, may_be_value, is_equality, file, first_line, last_line)
};

WARPVET_ENUM(GapKind, line, mask, branch)

/// A line that never ran, a mask that was never false, or a branch that went only one way.
struct Gap {
  SourceLine line;
  GapKind kind = GapKind::line;
};

class LineCoverage {
 public:
  void add(const std::vector<LineFact>& facts, const std::vector<Threshold>& thresholds);

  int lines() const { return static_cast<int>(facts_.size()); }
  std::vector<Gap> gaps() const;
  const std::vector<Threshold>& thresholds() const { return thresholds_; }
  bool guards_a_gap(const Threshold& threshold) const;
  /// Whether a threshold lies a little under this size, or at it.
  bool has_threshold_near(std::int64_t size) const;

 private:
  std::map<std::pair<std::string, int>, std::map<Aspect, LineFact>> facts_;
  std::vector<Threshold> thresholds_;
};

}  // namespace warpvet::verify
