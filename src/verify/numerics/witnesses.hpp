// A witness is a right run of the reference. Its error shows how far from the truth a right kernel may be.
#pragma once

#include "verify/numerics/comparison.hpp"

namespace warpvet::verify {

/// Widens the yardstick by each witness that applies, and stops at the first with which the candidate passes.
bool passes_beside_witnesses(Comparison& comparison);
/// Widens it by them all, so that the candidate's multiple is the true one.
void admit_all_witnesses(Comparison& comparison);

}  // namespace warpvet::verify
