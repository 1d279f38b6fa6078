// An error that needs new weights and a stream that is held back is a fault of ordering.
#include "verify/examining/procedure.hpp"

namespace warpvet::verify::procedures {

void late_load(Examiner& examiner, Trial& trial, Outcome& outcome) {
  if (!examiner.examine(trial.probe().under(scenario::loaded_weights)).sound())
    return void(outcome.skipped = "it is wrong with new weights anyway");
  ordinary(examiner, trial, outcome);
  if (outcome.answered && !outcome.sound())
    outcome.faults = {{Kind::wrong_stream, "it reads its weights on a stream that is not in order with the caller's"}};
}

}  // namespace warpvet::verify::procedures
