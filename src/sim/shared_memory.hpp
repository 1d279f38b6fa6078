// A block's shared memory, with its bounds and its history.
#pragma once

#include <span>

#include "sim/addresses.hpp"
#include "sim/checks/races.hpp"

namespace warpvet::sim {

class SharedMemory {
 public:
  SharedMemory(Reporter& reporter, u32 bytes, u32 grain, u32 warps, Handovers& handovers)
      : reporter_(reporter),
        races_(reporter, warps, handovers, false),
        bytes_(bytes),
        pages_((bytes + ShadowPage::kBytes - 1) / ShadowPage::kBytes, ShadowPage(grain)) {}

  void reset(u8 poison) { std::ranges::fill(bytes_, std::byte{poison}); }
  /// From this time on, other blocks may use it too, and so findings say whose it is.
  void start_cluster(u32 time, u32 block);
  /// The first bytes count as written, with zeros, before the block starts.
  void clear_reserved(u32 bytes, u32 block);
  const std::string& name() const { return name_; }
  const Races& races() const { return races_; }

  /// Stops the launch unless the bytes are there, and aligned to their count, a power of two.
  const std::byte* at(u64 address, u32 bytes, Witness who) const {
    const u64 offset = address - kSharedBase;
    if (offset >= bytes_.size() || offset + bytes > bytes_.size() || (address & (bytes - 1)) != 0)
      refuse(address, bytes, who);
    return &bytes_[offset];
  }

  /// Whether `at` would allow every one.
  bool has_all(std::span<const u32> addresses, u32 bytes) const {
    u32 highest = 0;
    u32 low_bits = 0;
    for (const u32 address : addresses) {
      highest = std::max(highest, address - kSharedBase);
      low_bits |= address;
    }
    return u64{highest} + bytes <= bytes_.size() && (low_bits & (bytes - 1)) == 0;
  }

  /// As `at`, for many pieces of 16 bytes, which `checked` then gives.
  void check_pieces(std::span<const u32> addresses, Witness who) const {
    if (has_all(addresses, ShadowPage::kLine)) return;
    for (const u32 address : addresses) at(address, ShadowPage::kLine, who);
  }

  const std::byte* checked(u32 address) const { return &bytes_[address - kSharedBase]; }

  /// As `read`, for each of many pieces that a tensor core takes.
  void read_pieces(const Accessor& who, std::span<const u32> addresses);
  /// As `write`, for a piece that an asynchronous copy ends on. `thread` stands in for the accessor's.
  void write_piece(const Accessor& who, u32 thread, u32 address, const std::byte* from) {
    at(address, ShadowPage::kLine, {who.stamp.block, thread, who.stamp.op});
    const u32 offset = address - kSharedBase;
    History* history = page(offset).whole(offset % ShadowPage::kBytes);
    if (history == nullptr || !races_.write_if_settled(*history, who.stamp, thread, *who.seen))
      return write_slowly(who, thread, address, from);
    std::memcpy(&bytes_[offset], from, ShadowPage::kLine);
  }

  /// These take up to 16 bytes.
  const std::byte* read(const Accessor& who, u64 address, u32 bytes) {
    const std::byte* from = at(address, bytes, who.stamp.witness());
    const auto offset = static_cast<u32>(address - kSharedBase);
    page(offset).visit(offset % ShadowPage::kBytes, bytes, false, [&](History& history, u32 part, u32) {
      if (races_.is_leftover(history.write, who.stamp.block))
        report_unwritten(reporter_, who.stamp.witness(), {&name_, offset + part});
      races_.read(history, who, {&name_, offset + part});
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
    for_lanes(last_readers, [&, first = who.stamp.thread, &seen = *who.seen](u32 lane) {
      page(offsets[lane]).visit(offsets[lane] % ShadowPage::kBytes, kBytes, false, [&](History& history, u32, u32) {
        is_settled &= races_.read_if_settled(history, who.stamp, first + lane, seen);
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
        [&](History& history, u32 part, u32) { races_.write(history, who, changes, {&name_, offset + part}); });
    std::memcpy(&bytes_[offset], from, bytes);
    return changes;
  }

 private:
  ShadowPage& page(u32 offset) { return pages_[offset / ShadowPage::kBytes]; }
  [[gnu::noinline]] void read_slowly(const Accessor& who, u32 address);
  [[gnu::noinline]] void write_slowly(Accessor who, u32 thread, u32 address, const std::byte* from);
  [[noreturn]] void refuse(u64 address, u32 bytes, Witness who) const;

  Reporter& reporter_;
  Races races_;
  std::string name_ = "shared memory";
  std::vector<std::byte> bytes_;
  std::vector<ShadowPage> pages_;
};

}  // namespace warpvet::sim
