#pragma once

#include "core/error.hpp"

namespace warpvet::core {

/// Memory has run out, perhaps because another check holds it.
struct Shortage : CannotJudge {
  using CannotJudge::CannotJudge;
};

}  // namespace warpvet::core
