#pragma once

#include <set>
#include <string>
#include <vector>

#include "verify/model/kind.hpp"

namespace warpvet::verify {

/// Which gates count, and which kinds of finding fail.
class Policy {
 public:
  /// No gates means all of the profile's. Throws UsageError for an unknown name or a contradiction.
  explicit Policy(const std::string& profile = "default", const std::vector<std::string>& allow = {},
                  const std::vector<std::string>& deny = {}, const std::vector<std::string>& gates = {});

  bool fails(Kind kind) const { return failing_.contains(kind); }
  bool selects(std::string_view gate) const { return gates_.contains(gate); }

 private:
  std::set<Kind> failing_;
  std::set<std::string_view> gates_;
};

}  // namespace warpvet::verify
