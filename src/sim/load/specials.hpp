#pragma once

#include <optional>
#include <string_view>

#include "sim/program.hpp"

namespace warpvet::sim {

/// Before a number, it names the register that holds that address in the block's own shared memory, with its rank.
inline constexpr std::string_view kSharedAddress = "%shared+";
/// Where cooperative groups keep the state of tiles that are wider than a warp.
inline constexpr std::string_view kReservedShared = "%reserved_smem_offset_1";

/// A register such as %tid.x and its value when a thread starts. Its slot is left for the caller to set.
std::optional<SpecialRegister> find_special(std::string_view name);

}  // namespace warpvet::sim
