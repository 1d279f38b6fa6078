// Judges the values of one result. docs/judging.md gives the reasons for each step.
#pragma once

#include "verify/compare.hpp"
#include "verify/kind.hpp"
#include "verify/trial.hpp"

namespace warpvet::verify {

struct ValueVerdict {
  std::vector<Fault> faults;
  std::string skipped;
  bool counts = false;
  double multiple = 0;
};

ValueVerdict check_values(Trial& trial, const Result& expected, const core::Tensor& actual, const Observations& seen,
                          const std::vector<core::Tensor>& decoys);

}  // namespace warpvet::verify
