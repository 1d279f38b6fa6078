#include "verify/model/gate.hpp"

#include <array>

#include "core/error.hpp"
#include "core/text.hpp"

namespace warpvet::verify {

std::span<const Gate* const> all_gates() {
  using namespace gates;
  // MEM-01 is last, because a guard page that is hit ends the candidate's process.
  static constexpr std::array kGates = {&cmp_01, &cmp_02, &cmp_03, &ord_01, &ord_02, &ord_03,
                                        &prc_01, &prc_02, &exc_01, &exc_02, &res_01, &res_02,
                                        &mem_02, &mem_03, &lay_01, &syn_01, &use_01, &mem_01};
  return kGates;
}

const Gate& gate_named(std::string_view id) {
  std::vector<std::string> ids;
  for (const Gate* gate : all_gates()) {
    if (gate->id == id) return *gate;
    ids.emplace_back(gate->id);
  }
  throw core::UsageError(core::cat("unknown gate '", id, "'; the gates are ", core::join(ids)));
}

}  // namespace warpvet::verify
