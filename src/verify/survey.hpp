#pragma once

#include "verify/shapes.hpp"

namespace warpvet::verify {

/// Finds a probe on which the reference runs, is not random, and depends on its inputs. Throws CannotJudge if none.
Probe survey_problem(Reference& reference, Shapes& shapes, std::int64_t seed, std::vector<std::string>& notes);

}  // namespace warpvet::verify
