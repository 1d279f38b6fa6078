#include "verify/model/policy.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify {

Policy::Policy(const std::string& profile, const std::vector<std::string>& allow, const std::vector<std::string>& deny,
               const std::vector<std::string>& gates) {
  const bool paper = profile == "paper";
  if (!paper && profile != "default") {
    throw core::UsageError(core::cat("unknown profile '", profile, "'; the profiles are default, paper"));
  }
  for (const KindInfo& entry : all_kinds()) {
    if (paper || !entry.is(KindInfo::warns)) failing_.insert(entry.kind);
  }
  for (const std::string& name : allow) failing_.erase(kind_named(name));
  for (const std::string& name : deny) {
    failing_.insert(kind_named(name));
    if (std::ranges::count(allow, name) > 0) throw core::UsageError(core::cat(name, " is both allowed and denied"));
  }

  for (const std::string& id : gates) {
    const Gate& gate = gate_named(id);
    if (paper && !gate.in_paper) throw core::UsageError(core::cat(gate.id, " is not in the paper profile"));
    gates_.insert(gate.id);
  }
  for (const Gate* gate : all_gates()) {
    if (gates.empty() && (gate->in_paper || !paper)) gates_.insert(gate->id);
  }
}

}  // namespace warpvet::verify
