// How much a kernel is held to. docs/contracts.md says what each level asks.
#pragma once

#include "core/fields.hpp"

namespace warpvet::verify {

/// Each includes those before it.
enum class Level : std::uint8_t { stated, general, drop_in };

inline const core::EnumNames& names_of(Level /*any*/) {
  static const core::EnumNames names{"Level", {"stated", "general", "drop-in"}};
  return names;
}

}  // namespace warpvet::verify
