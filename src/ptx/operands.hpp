#pragma once

#include "ptx/module.hpp"
#include "ptx/tokens.hpp"

namespace warpvet::ptx {

/// Every name comes back as a `special` one, for Names to resolve.
Operand parse_operand(Tokens& tokens);

}  // namespace warpvet::ptx
