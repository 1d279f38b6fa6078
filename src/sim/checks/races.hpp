// Races: two accesses to the same bytes, not ordered, of which one changes them.
#pragma once

#include <memory>

#include "sim/checks/handovers.hpp"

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
  template <class Visit>
  void visit(u32 offset, u32 bytes, bool overwrites, Visit visit) {
    const u32 line = offset / kLine;
    if (!is_split_[line]) {
      if (bytes == kLine || (1U << shift_) == kLine) return visit(lines_[line], 0, bytes);
      split(line);
    }
    const u32 step = std::min(bytes, 1U << shift_);
    for (u32 done = 0; done < bytes; done += step)
      visit(parts_[(offset + done) >> shift_], done, std::min(step, bytes - done));
    if (overwrites && bytes == kLine) {
      lines_[line] = parts_[offset >> shift_];
      is_split_[line] = false;
    }
  }

  /// Null if the line is split.
  History* whole(u32 offset) { return is_split_[offset / kLine] ? nullptr : &lines_[offset / kLine]; }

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
  Races(Reporter& reporter, u32 warps, Handovers& handovers, bool is_global)
      : reporter_(reporter), warps_(warps), handovers_(handovers), is_global_(is_global) {}

  /// A block's own memory is used again for block after block. There, another block's stamp is only a leftover, unless
  /// it was made since their cluster started.
  void start_cluster(u32 time) { cluster_start_ = time; }
  bool is_leftover(const Stamp& stamp, u32 block) const { return stamp.block != block && stamp.time < cluster_start_; }

  /// What orders an access by another block before this one.
  Handovers::Link link(Stamp earlier, const Accessor& who) const;

  void read(History& history, const Accessor& who, Location where) {
    if (!history.write.is_silent) check(history.write, true, who, false, where);
    if (who.fenced != nullptr) check_proxy(history.write, who, where);
    add_reader(history, who.stamp);
  }

  /// The short way for an ordinary read. False, with nothing done, unless a barrier or a wait follows the last write.
  /// The thread comes apart from the stamp, since copying a stamp that has just been edited stalls the host.
  bool read_if_settled(History& history, const Stamp& reader, u32 thread, const Clock& seen) const {
    if (history.write.block != reader.block || history.write.time > seen.heard[history.write.agent]) return false;
    add_reader(history, reader);
    history.reads[0].thread = thread;
    return true;
  }

  /// The short way for a plain write to a block's own memory that changes it or is asynchronous. False, with nothing
  /// done, unless a barrier or a wait follows all that is remembered.
  bool write_if_settled(History& history, const Stamp& writer, u32 thread, const Clock& seen) const {
    const auto is_past = [&](const Stamp& earlier) {
      return earlier.block == writer.block ? earlier.time <= seen.heard[earlier.agent] : earlier.time < cluster_start_;
    };
    if (!is_past(history.write) || !is_past(history.reads[0]) || !is_past(history.reads[1])) return false;
    history.write = writer;
    history.write.thread = thread;
    history.reads = {};
    return true;
  }

  /// Whether the asynchronous proxy may not see a write to a block's own memory.
  bool is_unfenced(const Stamp& write, const Clock& fenced) const {
    return write.agent < warps_ && write.time > fenced.heard[write.agent];
  }

  void write(History& history, const Accessor& who, bool changes, Location where) {
    const Stamp last = history.write;
    // Writing what is there already can only undo a later write, so it counts as a read.
    if (!changes && !who.is_async && last.block == who.stamp.block && who.follows(last))
      return keep_as_read(history, who.stamp);
    // Asynchronous work that ends on equal bytes was still not waited for.
    if (changes || who.is_async) {
      if (changes) check(last, true, who, true, where);
      for (Stamp& read : history.reads) {
        check(read, read.is_silent, who, true, where);
        if (!who.stamp.is_strong) read = {};
      }
    }
    // Other atomics do not race with this one, and may yet with the plain write before it.
    if (who.stamp.is_strong && !last.is_strong && !last.is_silent && last.block != 0) keep_as_read(history, last);
    history.write = who.stamp;
    history.write.is_silent = !changes && (last.block == 0 || last.is_silent) && is_global_;
  }

 private:
  void add_reader(History& history, const Stamp& reader) const {
    auto& [latest, other] = history.reads;
    // In global memory, a reader from another block is the more telling one to keep; and so is a plain one.
    const bool may_drop = !is_global_ || other.block == 0 || other.block == reader.block;
    const bool is_other =
        latest.block != reader.block || (latest.agent != reader.agent && may_drop) || reader.is_strong;
    if (is_other && (!latest.is_strong || other.is_strong || other.block == 0)) other = latest;
    latest = reader;
  }

  void keep_as_read(History& history, Stamp write) const {
    write.is_silent = 1;
    add_reader(history, write);
  }

  void check(Stamp earlier, bool it_wrote, const Accessor& who, bool writes, Location where) {
    const bool is_void = is_global_ ? earlier.block == 0 : earlier.time < cluster_start_;
    if (earlier.block == who.stamp.block ? who.follows(earlier) : is_void) return;
    if (!earlier.is_strong || !who.stamp.is_strong) examine(earlier, it_wrote, who, writes, where);
  }

  void check_proxy(Stamp write, const Accessor& who, Location where) {
    if (!is_global_ && write.block == who.stamp.block && is_unfenced(write, *who.fenced))
      report_unfenced(write, who, where);
  }

  void examine(Stamp earlier, bool it_wrote, const Accessor& who, bool writes, Location where);
  void report_unfenced(Stamp write, const Accessor& who, Location where);

  Reporter& reporter_;
  u32 warps_;
  Handovers& handovers_;
  bool is_global_;
  u32 cluster_start_ = UINT32_MAX;
};

/// A read of bytes that nothing has written.
void report_unwritten(Reporter& reporter, Witness who, Location where);

}  // namespace warpvet::sim
