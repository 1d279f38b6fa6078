#pragma once

#include "core/error.hpp"

namespace warpvet::core {

/// Memory has run out, perhaps because another check holds it.
struct Shortage : CannotJudge {
  using CannotJudge::CannotJudge;
};

/// The time that the caller gave the whole check has run out. Every later wait on a worker throws it again.
struct OutOfTime : CannotJudge {
  using CannotJudge::CannotJudge;
};

}  // namespace warpvet::core
