// Judges the values of one result. docs/judging.md gives the reasons for each step.
#pragma once

#include "verify/numerics/diagnoses.hpp"

namespace warpvet::verify {

/// Which of the reference's runs are worth making.
struct Economy {
  /// Every witness is run even when fewer would pass the answer, so that its multiple is the true one.
  bool thorough = false;
  /// The kernel has been found to use TF32, so an error which that explains needs no witness.
  bool expects_tf32 = false;
};

/// `decoys` are lazy wrong answers, such as an input. A pass counts only if they would all have failed.
ValueVerdict check_values(Comparison comparison, const std::vector<core::Tensor>& decoys, const Economy& economy);

}  // namespace warpvet::verify
