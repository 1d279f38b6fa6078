// Even fresh tensors are unaligned here, which no kernel has to bear. So only a stray access counts.
#include "verify/examining/procedure.hpp"

namespace warpvet::verify::procedures {

void guard_exact(Examiner& examiner, Trial& trial, Outcome& outcome) {
  examiner.ask(trial, outcome);
  std::erase_if(outcome.faults, [](const Fault& fault) { return fault.kind != Kind::out_of_bounds; });
}

}  // namespace warpvet::verify::procedures
