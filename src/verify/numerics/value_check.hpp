// Judges the values of one result. docs/judging.md gives the reasons for each step.
#pragma once

#include "verify/numerics/diagnoses.hpp"

namespace warpvet::verify {

/// `decoys` are lazy wrong answers, such as an input. A pass counts only if they would all have failed.
/// If `thorough`, every witness is run even when fewer would pass the answer, so that its multiple is the true one.
ValueVerdict check_values(Comparison comparison, const std::vector<core::Tensor>& decoys, bool thorough);

}  // namespace warpvet::verify
