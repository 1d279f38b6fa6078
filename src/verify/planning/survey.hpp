#pragma once

#include "verify/planning/shapes.hpp"

namespace warpvet::verify {

struct Survey {
  Probe base;
  bool constant = false;  ///< The problem's output does not depend on its inputs.
};

/// Finds a probe on which the reference runs and is not random. Throws CannotJudge if there is none.
Survey survey_problem(Reference& reference, Shapes& shapes, std::int64_t seed, std::vector<std::string>& notes);

}  // namespace warpvet::verify
