// The buffers of a launch, which all blocks share.
//
// A buffer that is only read needs no history, and nor does one whose bytes are written once and never read. So each
// is tracked as little as will do. When that proves too little, the launch is undone and starts again with more.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "sim/addresses.hpp"
#include "sim/checks/races.hpp"

namespace warpvet::sim {

/// Unwinds a launch that must be undone and run again.
struct Restart {};

struct Region {
  enum class Tracking : u8 { none, marks, histories };

  struct Page {
    bool is_written = false;
    std::array<u16, ShadowPage::kBytes / ShadowPage::kLine> marks{};  ///< A bit for each byte that is written.
    std::unique_ptr<ShadowPage> shadow;
  };

  struct Entry {
    std::mutex lock;
    std::unique_ptr<Page> page;
  };

  Region(const Buffer& source, u64 index, bool read_only)
      : buffer(source),
        base(buffer_base(index, source.data)),
        is_read_only(read_only),
        tracking(source.is_poisoned ? Tracking::histories : Tracking::none) {}

  std::byte* bytes() const { return static_cast<std::byte*>(buffer.data); }
  /// Pages are counted from the aligned address below the buffer, so that no aligned access straddles two.
  u64 skew() const { return base % ShadowPage::kBytes; }

  Buffer buffer;
  u64 base;
  bool is_read_only;
  std::atomic<Tracking> tracking;
  std::atomic<bool> was_read = false;
  std::once_flag has_pages;
  std::vector<Entry> pages;
  /// What the written pages held before. The rest is never touched, and so takes no memory.
  std::unique_ptr<std::byte[]> original;  // NOLINT(modernize-avoid-c-arrays)
};

class GlobalMemory {
 public:
  GlobalMemory(u32 grain, u8 poison) : grain_(grain), poison_(poison) {}

  void add(const Buffer& buffer, bool is_read_only) { regions_.emplace_back(buffer, regions_.size(), is_read_only); }
  /// Where the blocks of a cooperative launch meet. The launch's buffers come before it.
  void add_grid_workspace();
  /// Zero if there is none.
  u64 grid_workspace() const { return grid_workspace_; }
  const std::byte* parameters() const { return regions_.front().bytes(); }
  /// Puts back all that was written, and forgets every access.
  void undo();
  /// Those that have been written.
  std::vector<const Buffer*> outputs() const;

  Handovers handovers;

 private:
  friend class GlobalPort;

  std::deque<Region> regions_;
  std::array<u64, 1> workspace_bytes_{};
  u64 grid_workspace_ = 0;
  u32 grain_;
  u8 poison_;
};

/// One instruction's way into global memory. It holds the lock of the page that it last touched.
class GlobalPort {
 public:
  struct Place {
    Region* region;
    u64 offset;
  };

  GlobalPort(GlobalMemory& memory, Reporter& reporter, u32 warps)
      : memory_(memory), reporter_(reporter), races_(reporter, warps, memory.handovers, true) {}

  /// Stops the launch unless the bytes are in one buffer, and aligned.
  Place find(u64 address, u32 bytes, u32 alignment, Witness who, bool writes);

  /// True if the region's bytes can be read directly.
  static bool skips_history(Region& region) {
    if (!region.was_read) region.was_read = true;
    const Region::Tracking tracking = region.tracking;
    if (tracking == Region::Tracking::marks) restart(region);
    return tracking == Region::Tracking::none;
  }

  /// These take bytes within one aligned 16.
  void read(const Accessor& who, Place place, u32 bytes, std::byte* to) {
    Region& region = *place.region;
    if (!skips_history(region)) {
      const u64 at = place.offset + region.skew();
      shadow(page(region, at)).visit(at % ShadowPage::kBytes, bytes, false, [&](History& history, u32 part, u32 count) {
        const Location where{&region.buffer.name, place.offset + part};
        if (region.buffer.is_poisoned && history.write.block == 0) check_poison(who, region, where, count);
        races_.read(history, who, where);
      });
    }
    std::memcpy(to, region.bytes() + place.offset, bytes);
  }

  /// True if it changed anything.
  bool write(const Accessor& who, Place place, u32 bytes, const std::byte* from) {
    Region& region = *place.region;
    if (reporter_.traces_stores()) reporter_.note_store(who.stamp.op, region.buffer, place.offset, bytes);
    if (reporter_.drops_writes()) return false;
    const u64 at = place.offset + region.skew();
    if (region.tracking == Region::Tracking::none) start_marking(region);
    Region::Page& target = page(region, at);
    if (!target.is_written) keep_original(region, at);
    std::byte* to = region.bytes() + place.offset;
    if (region.tracking == Region::Tracking::marks) {
      u16& marks = target.marks[at % ShadowPage::kBytes / ShadowPage::kLine];
      const u32 own = ((1U << bytes) - 1) << at % ShadowPage::kLine;
      if ((marks & own) != 0) restart(region);
      marks |= own;
      std::memcpy(to, from, bytes);
      return true;
    }
    const bool changes = std::memcmp(to, from, bytes) != 0;
    shadow(target).visit(at % ShadowPage::kBytes, bytes, changes && !who.stamp.is_strong,
                         [&](History& history, u32 part, u32) {
                           races_.write(history, who, changes, {&region.buffer.name, place.offset + part});
                         });
    std::memcpy(to, from, bytes);
    return changes;
  }

  /// The short way for whole lines that are written for the first time. False if it does not apply.
  bool write_fresh_lines(Place place, u32 bytes, const std::byte* from);

 private:
  Region::Page& page(Region& region, u64 at) {
    if (&region != held_region_ || at / ShadowPage::kBytes != held_index_) hold(region, at / ShadowPage::kBytes);
    return *held_page_;
  }

  ShadowPage& shadow(Region::Page& page) const {
    if (!page.shadow) page.shadow = std::make_unique<ShadowPage>(memory_.grain_);
    return *page.shadow;
  }

  void hold(Region& region, u64 index);
  void keep_original(const Region& region, u64 at);
  void check_poison(const Accessor& who, const Region& region, Location where, u32 bytes);
  static void start_marking(Region& region);
  [[noreturn]] static void restart(Region& region);

  GlobalMemory& memory_;
  Reporter& reporter_;
  Races races_;
  std::unique_lock<std::mutex> lock_;
  Region* held_region_ = nullptr;
  u64 held_index_ = 0;
  Region::Page* held_page_ = nullptr;
};

}  // namespace warpvet::sim
