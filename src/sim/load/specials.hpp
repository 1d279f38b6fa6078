#pragma once

#include <optional>
#include <string_view>

#include "sim/program.hpp"

namespace warpvet::sim {

/// A register such as %tid.x and its value when a thread starts. Its slot is left for the caller to set.
std::optional<SpecialRegister> find_special(std::string_view name);

}  // namespace warpvet::sim
