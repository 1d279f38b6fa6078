// Races: two accesses to the same bytes, not ordered, of which one changes them.
#pragma once

#include <memory>

#include "sim/checks/order.hpp"

namespace warpvet::sim {

/// The last write, and the last reads by two different agents. Under whole-block barriers that misses nothing.
struct History {
  Stamp write;
  std::array<Stamp, 2> reads;
};

/// The histories of one page. Sixteen bytes share one until a narrower access splits them.
class ShadowPage {
 public:
  static constexpr u32 kBytes = 4096;
  static constexpr u32 kLine = 16;

  explicit ShadowPage(u32 grain) : shift_(std::countr_zero(grain)) {}

  /// The bytes lie within one line. `visit` gets a history, and which of the bytes it stands for.
  template <bool kOverwrites, class Visit>
  void visit(u32 offset, u32 bytes, Visit visit) {
    const u32 line = offset / kLine;
    if (!is_split_[line]) {
      if (bytes == kLine || (1U << shift_) == kLine) return visit(lines_[line], 0, bytes);
      split(line);
    }
    const u32 step = std::min(bytes, 1U << shift_);
    for (u32 done = 0; done < bytes; done += step)
      visit(parts_[(offset + done) >> shift_], done, std::min(step, bytes - done));
    if (kOverwrites && bytes == kLine) {
      lines_[line] = parts_[offset >> shift_];
      is_split_[line] = false;
    }
  }

 private:
  void split(u32 line) {
    if (parts_.empty()) parts_.resize(kBytes >> shift_);
    std::fill_n(&parts_[line * kLine >> shift_], kLine >> shift_, lines_[line]);
    is_split_[line] = true;
  }

  std::array<History, kBytes / kLine> lines_{};
  std::array<bool, kBytes / kLine> is_split_{};
  std::vector<History> parts_;
  int shift_;
};

/// Enough to name some bytes, should a finding need to.
struct Location {
  const std::string* region;
  u64 offset;
  const char* unit = "byte";

  std::string name() const;
};

class Races {
 public:
  /// `released` holds, for each block, when it last released to the others. It is null for memory that is a
  /// block's own, where another block's stamp is only a leftover.
  Races(Reporter& reporter, u32 warps, const std::vector<u32>* released)
      : reporter_(reporter), warps_(warps), released_(released) {}

  void read(History& history, const Accessor& who, Location where) {
    if (!history.write.is_silent && !is_safe(history.write, who)) report(history.write, true, who, false, where);
    if (who.fenced != nullptr) check_proxy(history.write, who, where);
    auto& [latest, other] = history.reads;
    const u32 block = who.stamp.block;
    // In global memory, a reader from another block is the more telling one to keep.
    const bool may_drop = released_ == nullptr || other.block == 0 || other.block == block;
    if (latest.block != block || (latest.agent != who.stamp.agent && may_drop)) other = latest;
    latest = who.stamp;
  }

  void write(History& history, const Accessor& who, bool changes, Location where) {
    const bool was_untouched = history.write.block == 0 || history.write.is_silent;
    // Asynchronous work that ends on equal bytes was still not waited for.
    if (changes || who.is_async) {
      if (changes && !is_safe(history.write, who)) report(history.write, true, who, true, where);
      for (Stamp& read : history.reads) {
        if (!is_safe(read, who)) report(read, false, who, true, where);
        if (!who.stamp.is_strong) read = {};
      }
    }
    history.write = who.stamp;
    history.write.is_silent = !changes && was_untouched && released_ != nullptr;
  }

 private:
  bool is_safe(Stamp earlier, const Accessor& who) const {
    if (earlier.block == who.stamp.block) return who.follows(earlier) || (earlier.is_strong && who.stamp.is_strong);
    if (earlier.block == 0 || released_ == nullptr || (earlier.is_strong && who.stamp.is_strong)) return true;
    return earlier.time <= who.acquired && earlier.time <= (*released_)[earlier.block];
  }

  void check_proxy(Stamp write, const Accessor& who, Location where) {
    if (released_ == nullptr && write.block == who.stamp.block && write.agent < warps_ &&
        write.time > who.fenced->heard[write.agent]) {
      report_unfenced(write, who, where);
    }
  }

  void report(Stamp earlier, bool it_wrote, const Accessor& who, bool writes, Location where);
  void report_unfenced(Stamp write, const Accessor& who, Location where);

  Reporter& reporter_;
  u32 warps_;
  const std::vector<u32>* released_;
};

/// A read of bytes that nothing has written.
void report_unwritten(Reporter& reporter, Witness who, Location where);

}  // namespace warpvet::sim
