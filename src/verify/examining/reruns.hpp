// For the scenarios that compare the candidate with itself.
#pragma once

#include "verify/examining/trial.hpp"
#include "verify/model/outcome.hpp"

namespace warpvet::verify {

struct Change {
  std::string text;
  double relative;  ///< To the largest value; infinite if one side is not finite.
  std::optional<Element> element;
};

/// The first difference between two runs' results, if they have one.
std::optional<Change> find_change(const Answer& first, const Answer& second);
/// Another run of the candidate. If it gives no answer, its fault goes into the outcome.
std::optional<Answer> rerun(Trial& trial, const Conditions& conditions, Outcome& outcome);

}  // namespace warpvet::verify
