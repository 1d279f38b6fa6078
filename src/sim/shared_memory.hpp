// A block's shared memory, with its bounds and its history.
#pragma once

#include "sim/addresses.hpp"
#include "sim/checks/races.hpp"

namespace warpvet::sim {

class SharedMemory {
 public:
  SharedMemory(Reporter& reporter, u32 bytes, u32 grain, u32 warps)
      : reporter_(reporter),
        races_(reporter, warps, nullptr),
        bytes_(bytes),
        pages_((bytes + ShadowPage::kBytes - 1) / ShadowPage::kBytes, ShadowPage(grain)) {}

  void reset(u8 poison) { std::ranges::fill(bytes_, std::byte{poison}); }

  /// Stops the launch unless the bytes are there, and aligned to their count, a power of two.
  const std::byte* at(u64 address, u32 bytes, Witness who) const {
    const u64 offset = address - kSharedBase;
    if (offset >= bytes_.size() || offset + bytes > bytes_.size() || (address & (bytes - 1)) != 0)
      refuse(address, bytes, who);
    return &bytes_[offset];
  }

  /// These take up to 16 bytes.
  const std::byte* read(const Accessor& who, u64 address, u32 bytes) {
    const std::byte* from = at(address, bytes, who.stamp.witness());
    const auto offset = static_cast<u32>(address - kSharedBase);
    page(offset).visit(offset % ShadowPage::kBytes, bytes, false, [&](History& history, u32 part, u32) {
      if (history.write.block != who.stamp.block)
        report_unwritten(reporter_, who.stamp.witness(), {&kName, offset + part});
      races_.read(history, who, {&kName, offset + part});
    });
    return from;
  }

  /// The short way for a whole warp's ordinary read, when no lane has anything to report. Otherwise it is false, and
  /// each lane must read for itself.
  template <u32 kBytes>
  bool read_if_settled(const Accessor& who, const Lanes<u64>& addresses, std::byte* to) {
    std::array<u32, kLanes + kLanes / 2> offsets;
    offsets.fill(UINT32_MAX);
    u32 highest = 0;
    u32 low_bits = 0;
    for (u32 lane = 0; lane < kLanes; ++lane) {
      offsets[lane] = static_cast<u32>(addresses[lane] - kSharedBase);
      highest = std::max(highest, offsets[lane]);
      low_bits |= offsets[lane];
    }
    if (u64{highest} + kBytes > bytes_.size() || low_bits % kBytes != 0) return false;
    const Mask last_readers = lanes_where([&](u32 lane) {
      const u32* own = &offsets[lane];
      return (*own != own[1]) & (*own != own[8]) & (*own != own[16]);
    });
    bool is_settled = true;
    for_lanes(last_readers, [&, first = who.stamp, &seen = *who.seen](u32 lane) {
      Stamp reader = first;
      reader.thread = first.thread + lane;
      page(offsets[lane]).visit(offsets[lane] % ShadowPage::kBytes, kBytes, false, [&](History& history, u32, u32) {
        is_settled &= races_.read_if_settled(history, reader, seen);
      });
    });
    const std::byte* from = bytes_.data();
    for (u32 lane = 0; lane < kLanes; ++lane)
      std::memcpy(to + std::size_t{lane} * kBytes, from + offsets[lane], kBytes);
    return is_settled;
  }

  /// True if it changed anything.
  bool write(const Accessor& who, u64 address, u32 bytes, const std::byte* from) {
    const std::byte* old = at(address, bytes, who.stamp.witness());
    const auto offset = static_cast<u32>(address - kSharedBase);
    const bool changes = std::memcmp(old, from, bytes) != 0;
    page(offset).visit(
        offset % ShadowPage::kBytes, bytes, changes && !who.stamp.is_strong,
        [&](History& history, u32 part, u32) { races_.write(history, who, changes, {&kName, offset + part}); });
    std::memcpy(&bytes_[offset], from, bytes);
    return changes;
  }

 private:
  static const std::string kName;

  ShadowPage& page(u32 offset) { return pages_[offset / ShadowPage::kBytes]; }
  [[noreturn]] void refuse(u64 address, u32 bytes, Witness who) const;

  Reporter& reporter_;
  Races races_;
  std::vector<std::byte> bytes_;
  std::vector<ShadowPage> pages_;
};

}  // namespace warpvet::sim
