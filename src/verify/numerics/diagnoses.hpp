// A diagnosis names the cause of an error that no witness explains, or says why the probe proves nothing.
#pragma once

#include "verify/numerics/comparison.hpp"

namespace warpvet::verify {

struct ValueVerdict {
  std::vector<Fault> faults;
  std::string skipped;  ///< Why nothing was decided, if nothing was.
  bool counts = false;  ///< It was decided, and a lazy wrong answer would have failed.
  double multiple = 0;  ///< The largest error, in yardsticks.
  bool jumps = false;   ///< Its error is a large share of the result, whatever the cause.
};

/// For floats that are finite where they should be, and too far from the truth.
ValueVerdict diagnose_error(Comparison& comparison);
/// Empty, with the yardstick as it was, unless TF32 explains a float's error.
std::optional<ValueVerdict> diagnose_tf32(Comparison& comparison);
/// Empty unless another rule for exact halves gives the kernel's result. It comes before any witness, which would flip
/// them all.
std::optional<ValueVerdict> diagnose_ties(Comparison& comparison);
/// For NaN or Inf on one side only.
ValueVerdict diagnose_nonfinite(Comparison& comparison);
/// For indices or flags that differ. Empty if they differ only where right runs do too.
std::optional<ValueVerdict> diagnose_exact(Comparison& comparison);

}  // namespace warpvet::verify
