// Gives each register its row. Compilers write a new register for nearly every value, so those that live within one
// straight run of code share rows, which keeps a warp in the host's cache.
#pragma once

#include "sim/load/inliner.hpp"

namespace warpvet::sim {

struct Usage {
  std::vector<u32> reads;
  std::vector<u32> writes;
};

Usage usage_of(const ptx::Instruction& instruction);

/// What is written to `_` goes here.
inline constexpr Slot kSink{.is_wide = true};
inline constexpr u32 kNarrowRow = sizeof(Lanes<u32>);
inline constexpr u32 kWideRow = sizeof(Lanes<u64>);

struct Rows {
  std::vector<Slot> slots;
  std::vector<bool> is_read;
  u32 bytes = kWideRow;
};

Rows assign_rows(const Routine& routine);

}  // namespace warpvet::sim
