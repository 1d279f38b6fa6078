#include "sim/shared_memory.hpp"

#include "core/text.hpp"

namespace warpvet::sim {

void SharedMemory::start_cluster(u32 time, u32 block) {
  races_.start_cluster(time);
  name_ = "the shared memory of " + reporter_.block_name(block);
}

void SharedMemory::clear_reserved(u32 bytes, u32 block) {
  std::fill_n(bytes_.begin(), bytes, std::byte{});
  for (u32 offset = 0; offset < bytes; offset += ShadowPage::kLine) {
    page(offset).visit(offset % ShadowPage::kBytes, ShadowPage::kLine, true,
                       [&](History& history, u32, u32) { history = {.write = {.block = block}}; });
  }
}

void SharedMemory::read_pieces(const Accessor& who, std::span<const u32> addresses) {
  check_pieces(addresses, who.stamp.witness());
  const u32 thread = who.stamp.thread;
  const Clock& seen = *who.seen;
  const Clock& fenced = who.fenced != nullptr ? *who.fenced : seen;
  // A missing fence is reported once for each instruction that wrote.
  u32 reported = kMostOps;
  for (const u32 address : addresses) {
    const u32 offset = address - kSharedBase;
    bool is_settled = true;
    u32 unfenced = reported;
    page(offset).visit(offset % ShadowPage::kBytes, ShadowPage::kLine, false, [&](History& history, u32, u32) {
      is_settled &= races_.read_if_settled(history, who.stamp, thread, seen);
      if (history.write.op != reported && races_.is_unfenced(history.write, fenced)) unfenced = history.write.op;
    });
    if (is_settled && unfenced == reported) continue;
    read_slowly(who, address);
    if (is_settled) reported = unfenced;
  }
}

void SharedMemory::read_slowly(const Accessor& who, u32 address) { read(who, address, ShadowPage::kLine); }

void SharedMemory::write_slowly(Accessor who, u32 thread, u32 address, const std::byte* from) {
  who.stamp.thread = thread;
  write(who, address, ShadowPage::kLine, from);
}

void SharedMemory::refuse(u64 address, u32 bytes, Witness who) const {
  const u64 offset = address - kSharedBase;
  const std::string deed = core::cat("accesses ", bytes, " bytes at byte ", static_cast<s64>(offset), " of ", name_);
  if (offset < bytes_.size() && address % bytes != 0)
    reporter_.stop(Problem::misaligned, who, deed + ", which is misaligned");
  reporter_.stop(Problem::stray_access, who, core::cat(deed, ", which has ", bytes_.size(), " bytes"));
}

}  // namespace warpvet::sim
