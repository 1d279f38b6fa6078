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
