// A warp's ordinary accesses to memory, in whichever space its addresses lie.
#pragma once

#include "sim/block.hpp"
#include "sim/isa/families.hpp"

namespace warpvet::sim::isa {

inline constexpr u32 kPiece = ShadowPage::kLine;
/// About how many ordinary instructions an access takes as long as.
inline constexpr u64 kToilOfAccess = 5;
using Piece = std::array<std::byte, kPiece>;

struct Access {
  Space space;
  u32 bytes;  ///< A power of two, up to a piece.
  bool is_strong = false;
  Mask spare_warps = 0;  ///< Their reads of global memory go nowhere, and so cannot race.
};

inline Lanes<u64> addresses_of(const Registers& registers, Address address, u64 further = 0) {
  Lanes<u64> all;
  const u64 offset = address.offset + further;
  if (address.base.is_wide) {
    const auto row = registers.row<u64>(address.base);
    for (u32 lane = 0; lane < kLanes; ++lane) all[lane] = row[lane] + offset;
  } else {
    const auto row = registers.row<u32>(address.base);
    for (u32 lane = 0; lane < kLanes; ++lane) all[lane] = static_cast<u32>(row[lane] + offset);
  }
  return all;
}

/// Each lane's bytes are at `access.bytes * lane` in `data`.
void read(Warp& warp, Access access, Mask lanes, const Lanes<u64>& addresses, std::byte* data);
void write(Warp& warp, Access access, Mask lanes, const Lanes<u64>& addresses, const std::byte* data);

/// Tells the program how finely it writes, so that races are tracked as finely.
void note_write(Program& program, Access access);

/// Takes a memory order and scope. True if they make the access atomic or volatile.
bool take_strength(Decoder& decoder);

/// Takes the hints that only matter to caches.
void ignore_cache_hints(Decoder& decoder);

}  // namespace warpvet::sim::isa
