#include "sim/isa/access.hpp"

#include "core/text.hpp"

namespace warpvet::sim::isa {
namespace {

template <bool kWrites>
using Data = std::conditional_t<kWrites, const std::byte*, std::byte*>;

template <u32 kBytes, bool kWrites>
void in_shared(Warp& warp, SharedMemory& shared, Accessor who, Mask lanes, const Lanes<u64>& addresses,
               Data<kWrites> data) {
  if constexpr (kWrites) {
    lanes &= ~warp.block.collisions.repeated(who, Space::shared, lanes, addresses, kBytes, data);
  } else {
    if (lanes == kAllLanes && !who.stamp.is_strong && shared.read_if_settled<kBytes>(who, addresses, data)) return;
  }
  const std::byte* last = nullptr;
  u32 last_address = 0;
  bool changes = false;
  // A broadcast is checked once, for its last lane, since it is the first that is likely to write there next.
  for (Mask left = lanes; left != 0;) {
    const u32 lane = kWrites ? first_lane(left) : static_cast<u32>(std::bit_width(left)) - 1;
    left ^= kLaneBit[lane];
    const auto address = static_cast<u32>(addresses[lane]);
    who.stamp.thread = warp.index * kLanes + lane;
    if constexpr (kWrites) {
      changes |= shared.write(who, address, kBytes, data + std::size_t{lane} * kBytes);
    } else {
      if (last == nullptr || address != last_address) last = shared.read(who, address, kBytes);
      last_address = address;
      std::memcpy(data + std::size_t{lane} * kBytes, last, kBytes);
    }
  }
  warp.block.changes += changes ? 1 : 0;
}

/// In vectors, since the string move that one memcpy becomes is slow to start. Later warps tend to read on from here.
template <u32 kBytes>
void read_row(const std::byte* from, u64 left, std::byte* to) {
  constexpr u32 kVector = 32;
  constexpr u32 kAhead = 4096;
  using Vector [[gnu::vector_size(kVector), gnu::aligned(1)]] = u8;
#pragma GCC unroll 16
  for (u32 at = 0; at < kBytes; at += kVector) {
    if (at % sizeof(CacheLine) == 0 && left > kAhead + kBytes) __builtin_prefetch(from + kAhead + at);
    *reinterpret_cast<Vector*>(to + at) = *reinterpret_cast<const Vector*>(from + at);
  }
}

template <u32 kBytes, bool kWrites>
void in_global(Warp& warp, Accessor who, bool is_spare, Mask lanes, const Lanes<u64>& addresses, Data<kWrites> data) {
  GlobalPort port = warp.block.global();
  bool changes = false;
  while (lanes != 0) {
    const u32 first = first_lane(lanes);
    const auto [region, offset] = port.find(addresses[first], kBytes, kBytes, warp.witness(first), kWrites);
    const u64 base = addresses[first] - offset;
    const u64 last = region->buffer.size - kBytes;
    Mask alike = lanes & lanes_where([&](u32 lane) {
                   const u64 address = addresses[lane];
                   return (address - base <= last) & (address % kBytes == 0);
                 });
    lanes &= ~alike;
    const bool is_dense = alike == kAllLanes && lanes_where([&](u32 lane) {
                                                  return addresses[lane] == addresses[0] + u64{lane} * kBytes;
                                                }) == kAllLanes;
    if constexpr (kWrites) {
      if (is_dense && port.write_fresh_lines({region, offset}, kLanes * kBytes, data)) {
        changes = true;
        continue;
      }
      if (!is_dense) alike &= ~warp.block.collisions.repeated(who, Space::global, alike, addresses, kBytes, data);
    } else {
      if (GlobalPort::skips_history(*region) || is_spare) {
        const std::byte* bytes = region->bytes();
        if (is_dense) {
          read_row<kLanes * kBytes>(bytes + offset, region->buffer.size - offset, data);
          continue;
        }
        for_lanes(alike, [&](u32 lane) {
          std::memcpy(data + std::size_t{lane} * kBytes, bytes + (addresses[lane] - base), kBytes);
        });
        continue;
      }
    }
    for_lanes(alike, [&, region = region](u32 lane) {
      who.stamp.thread = warp.index * kLanes + lane;
      if constexpr (kWrites) {
        changes |= port.write(who, {region, addresses[lane] - base}, kBytes, data + std::size_t{lane} * kBytes);
      } else {
        port.read(who, {region, addresses[lane] - base}, kBytes, data + std::size_t{lane} * kBytes);
      }
    });
  }
  warp.block.changes += changes ? 1 : 0;
}

[[noreturn, gnu::noinline]] void refuse_local(const Warp& warp, u32 lane, u32 offset, u32 bytes) {
  const u32 size = warp.block.program.local_bytes;
  const bool is_inside = u64{offset} + bytes <= size;
  warp.stop(is_inside ? Problem::misaligned : Problem::stray_access, kLaneBit[lane],
            core::cat("accesses ", bytes, " bytes at byte ", static_cast<s32>(offset), " of local memory, which ",
                      is_inside ? "is misaligned" : core::cat("has ", size, " bytes")));
}

template <u32 kBytes, bool kWrites>
void in_local(Warp& warp, Mask lanes, const Lanes<u64>& addresses, Data<kWrites> data) {
  const u64 size = warp.block.program.local_bytes;
  for_lanes(lanes, [&](u32 lane) {
    const auto offset = static_cast<u32>(addresses[lane]);
    if (u64{offset} + kBytes > size || offset % kBytes != 0) refuse_local(warp, lane, offset, kBytes);
    std::byte* own = &warp.local[lane * size + offset];
    if constexpr (kWrites) {
      std::memcpy(own, data + std::size_t{lane} * kBytes, kBytes);
    } else {
      std::memcpy(data + std::size_t{lane} * kBytes, own, kBytes);
    }
  });
}

template <u32 kBytes, bool kWrites>
void in_any(Warp& warp, SharedMemory& shared, Access access, Mask lanes, const Lanes<u64>& addresses,
            Data<kWrites> data) {
  vectorised([&] {
    const auto in_space = [&](Space space) {
      if (access.space != Space::generic) return access.space == space ? lanes : 0;
      return lanes & lanes_where([&](u32 lane) { return space_of(addresses[lane]) == space; });
    };
    const Accessor who = warp.block.order.accessor(warp.witness(0), access.is_strong);
    if (const Mask some = in_space(Space::shared); some != 0)
      in_shared<kBytes, kWrites>(warp, shared, who, some, addresses, data);
    if (const Mask some = in_space(Space::global); some != 0)
      in_global<kBytes, kWrites>(warp, who, (access.spare_warps & kLaneBit[warp.index]) != 0, some, addresses, data);
    if (const Mask some = in_space(Space::local); some != 0) in_local<kBytes, kWrites>(warp, some, addresses, data);
  });
}

/// Calls `each` with a block of the cluster, the lanes that address its shared memory, and where in it they do.
template <class Each>
[[gnu::noinline]] void for_owners(Warp& warp, Access access, Mask lanes, const Lanes<u64>& addresses, Each each) {
  while (lanes != 0) {
    const u32 first = first_lane(lanes);
    const SharedPlace place = warp.block.locate(addresses[first], access.space, warp.witness(first));
    const u32 rank_bits = static_cast<u32>(addresses[first]) - place.address;
    const Mask alike = lanes & lanes_where([&](u32 lane) {
                         return static_cast<u32>(addresses[lane] ^ addresses[first]) >> kRankShift == 0;
                       });
    Lanes<u64> within;
    for (u32 lane = 0; lane < kLanes; ++lane) within[lane] = static_cast<u32>(addresses[lane]) - rank_bits;
    warp.block.visit(*place.block, warp.block.order.accessor(warp.witness(first)));
    each(*place.block, alike, within);
    lanes &= ~alike;
  }
}

template <bool kWrites>
void transfer(Warp& warp, Access access, Mask lanes, const Lanes<u64>& addresses, Data<kWrites> data) {
  constexpr std::array kBySize = {in_any<1, kWrites>, in_any<2, kWrites>, in_any<4, kWrites>, in_any<8, kWrites>,
                                  in_any<16, kWrites>};
  const auto in_memory = kBySize[std::countr_zero(access.bytes)];
  Block& block = warp.block;
  block.toil += kToilOfAccess;
  if (access.space == Space::cluster || (block.cluster.size() > 1 && access.space != Space::global)) {
    const Mask shared = lanes & lanes_where([&](u32 lane) {
                          return access.space == Space::generic ? space_of(addresses[lane]) == Space::shared
                                                                : access.space != Space::local;
                        });
    for_owners(warp, access, shared, addresses, [&](Block& owner, Mask some, const Lanes<u64>& within) {
      in_memory(warp, owner.shared, {Space::shared, access.bytes, access.is_strong}, some, within, data);
    });
    lanes &= ~shared;
    if (lanes == 0) return;
  }
  in_memory(warp, block.shared, access, lanes, addresses, data);
}

}  // namespace

void read(Warp& warp, Access access, Mask lanes, const Lanes<u64>& addresses, std::byte* data) {
  transfer<false>(warp, access, lanes, addresses, data);
}

void write(Warp& warp, Access access, Mask lanes, const Lanes<u64>& addresses, const std::byte* data) {
  transfer<true>(warp, access, lanes, addresses, data);
}

void note_write(Program& program, Access access) {
  if (access.space == Space::shared || access.space == Space::cluster || access.space == Space::generic)
    program.shared_grain = std::min(program.shared_grain, access.bytes);
  if (access.space == Space::global || access.space == Space::generic) {
    program.global_grain = std::min(program.global_grain, access.bytes);
    program.blocks_interact = program.blocks_interact || access.is_strong;
  }
}

bool take_strength(Decoder& decoder) {
  decoder.ignore({"weak", "cta", "cluster", "gpu", "sys"});
  return decoder.choose({"volatile", "relaxed", "acquire", "release", "acq_rel"}) >= 0;
}

void ignore_cache_hints(Decoder& decoder) {
  decoder.ignore({"ca",
                  "cg",
                  "cs",
                  "lu",
                  "cv",
                  "wb",
                  "wt",
                  "nc",
                  "L1::evict_normal",
                  "L1::evict_unchanged",
                  "L1::evict_first",
                  "L1::evict_last",
                  "L1::no_allocate",
                  "L2::evict_normal",
                  "L2::evict_first",
                  "L2::evict_last",
                  "L2::cache_hint",
                  "L2::64B",
                  "L2::128B",
                  "L2::256B"});
}

}  // namespace warpvet::sim::isa
