#include "verify/examining/procedure.hpp"

#include <map>

namespace warpvet::verify {

Procedure procedure_for(std::string_view scenario) {
  static const std::map<std::string_view, Procedure> kProcedures = {
      {scenario::mismatched, procedures::mismatched},
      {scenario::reshaped, procedures::reshaped},
      {scenario::repeats, procedures::repeats},
      {scenario::poisons, procedures::poisons},
      {scenario::traced, procedures::traced},
      {scenario::late_input, procedures::late_input},
      {scenario::late_default, procedures::late_default},
      {scenario::late_load, procedures::late_load},
      {scenario::late_default_after_load, procedures::late_load},
      {scenario::repeats_backward, procedures::repeats},
      {scenario::poisons_backward, procedures::poisons},
      {scenario::gradients, procedures::gradients},
      {scenario::hollow, procedures::hollow},
      {scenario::hollow_backward, procedures::hollow},
      {scenario::unmatched_weights, procedures::unmatched_weights},
      {scenario::guard_exact, procedures::guard_exact},
  };
  return kProcedures.contains(scenario) ? kProcedures.at(scenario) : procedures::ordinary;
}

}  // namespace warpvet::verify
