// A kernel that has a backward must keep it when one of its inputs or weights is frozen.
#include "verify/examining/procedure.hpp"

namespace warpvet::verify::procedures {

void gradients(Examiner& examiner, Trial& trial, Outcome& outcome) {
  ordinary(examiner, trial, outcome);
  const Probe& probe = trial.probe();
  if (probe.left_out.empty() || !outcome.seen.no_backward) return;
  const Outcome& usual = examiner.examine(probe.with(&Probe::left_out, ""));
  if (usual.answered && !usual.seen.no_backward)
    outcome.add(Kind::wrong_gradient, "with no gradient for " + probe.left_out + ", it gives none at all");
}

}  // namespace warpvet::verify::procedures
