#pragma once

#include "ptx/module.hpp"
#include "ptx/tokens.hpp"

namespace warpvet::ptx {

/// Throws ParseError, with the line, for text that is malformed, cut short, or over 64 MiB.
Module parse(std::string_view text);

}  // namespace warpvet::ptx
