// Asks the candidate once, and judges its values.
#include "verify/examining/procedure.hpp"

namespace warpvet::verify::procedures {

void ordinary(Examiner& examiner, Trial& trial, Outcome& outcome) {
  if (const auto answer = examiner.ask(trial, outcome)) examiner.judge_values(trial, *answer, outcome);
}

}  // namespace warpvet::verify::procedures
