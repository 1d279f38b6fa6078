// Calls the same model at smaller sizes first.
#include "verify/examining/procedure.hpp"

namespace warpvet::verify::procedures {

void reshaped(Examiner& examiner, Trial& trial, Outcome& outcome) {
  if (!has_expected_answer(trial, outcome)) return;
  Trial earlier = examiner.begin_trial(trial.probe().at(trial.probe().earlier_sizes));
  if (!earlier.plain().failure) earlier.attempt({.keep_model = true});
  ordinary(examiner, trial, outcome);
}

}  // namespace warpvet::verify::procedures
