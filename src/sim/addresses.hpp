// The simulator's address space. Buffers lie a tebibyte apart, so an overrun of one never lands in another.
#pragma once

#include "sim/lanes.hpp"

namespace warpvet::sim {

/// `shared` is a block's own shared memory, and `cluster` that of any block in its cluster.
enum class Space : u8 { generic, global, shared, local, cluster };

inline constexpr u64 kBufferWindow = u64{1} << 56;
inline constexpr u64 kSharedWindow = u64{2} << 56;
inline constexpr u64 kLocalWindow = u64{3} << 56;
/// A host's address may have this bit set, so that host code which follows it crashes, as it would on a device's.
inline constexpr u64 kDeviceTag = u64{1} << 55;
inline constexpr int kBufferShift = 40;
inline constexpr u64 kMostBuffers = 1 << 16;

/// The hardware keeps the first kibibyte of shared memory, and generated code counts on that alignment.
inline constexpr u32 kSharedBase = 1024;
inline constexpr u32 kMostSharedBytes = 227 * 1024;

/// The top byte of an address in shared memory is its block's rank in the cluster. Generated code counts on that too.
inline constexpr int kRankShift = 24;
inline constexpr u32 kWithinBlock = (1 << kRankShift) - 1;
inline constexpr u32 kMostRanks = 16;

/// Compilers keep only the low half of a parameter's or a constant's address, so that half names the buffer too.
/// Neither can be longer than 64 KiB.
inline constexpr int kShortShift = 16;

/// Buffer 0 holds the parameters; the module's variables follow, and then the launch's buffers.
constexpr u64 buffer_base(u64 index) {
  return kBufferWindow + (index << kBufferShift) + (u64{1} << (kBufferShift - 1)) + (index << kShortShift);
}

/// A buffer keeps its place in its host page, and so its alignment.
inline u64 buffer_base(u64 index, const void* host) { return buffer_base(index) + reinterpret_cast<u64>(host) % 256; }

constexpr Space space_of(u64 generic) {
  const u64 window = generic >> 32 << 32;
  return window == kSharedWindow ? Space::shared : window == kLocalWindow ? Space::local : Space::global;
}

constexpr u64 window_of(Space space) {
  return space == Space::shared || space == Space::cluster ? kSharedWindow : space == Space::local ? kLocalWindow : 0;
}

}  // namespace warpvet::sim
