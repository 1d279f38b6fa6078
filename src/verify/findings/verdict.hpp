#pragma once

#include "core/fields.hpp"

namespace warpvet::verify {

WARPVET_ENUM(Verdict, pass, fail, inconclusive)

/// All that a verdict depends on. An audit keeps enough to work these out again under another profile.
struct Tally {
  int failures = 0;  ///< Findings that the policy fails.
  int gates_in_error = 0;
  bool undecidable = false;    ///< Something stopped the check as a whole.
  bool values_judged = false;  ///< Some probe of the kernel's values counted.
};

/// The one place where a verdict is given. A fault that was found stands, whatever else could not be judged.
constexpr Verdict decide(const Tally& tally) {
  if (tally.failures > 0) return Verdict::fail;
  const bool complete = tally.gates_in_error == 0 && !tally.undecidable && tally.values_judged;
  return complete ? Verdict::pass : Verdict::inconclusive;
}

}  // namespace warpvet::verify
