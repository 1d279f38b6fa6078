#include "sim/global_memory.hpp"

#include <span>

#include "core/text.hpp"

namespace warpvet::sim {
namespace {

using core::cat;

/// Between the buffer and its original.
void copy_page(const Region& region, u64 index, const std::byte* from, std::byte* to) {
  const u64 start = std::max(index * ShadowPage::kBytes, region.skew()) - region.skew();
  const u64 end = std::min((index + 1) * ShadowPage::kBytes - region.skew(), region.buffer.size);
  std::copy(from + start, from + end, to + start);
}

}  // namespace

void GlobalMemory::add_grid_workspace() {
  add({workspace_bytes_.data(), sizeof workspace_bytes_, "the grid's barrier"}, false);
  grid_workspace_ = regions_.back().base;
}

void GlobalMemory::undo() {
  for (Region& region : regions_) {
    region.was_read = false;
    for (u64 index = 0; index < region.pages.size(); ++index) {
      const std::unique_ptr<Region::Page> page = std::move(region.pages[index].page);
      if (page && page->is_written) copy_page(region, index, region.original.get(), region.bytes());
    }
  }
  handovers = {};
}

std::vector<const Buffer*> GlobalMemory::outputs() const {
  std::vector<const Buffer*> found;
  for (const Region& region : regions_) {
    if (region.tracking != Region::Tracking::none) found.push_back(&region.buffer);
  }
  return found;
}

GlobalPort::Place GlobalPort::find(u64 address, u32 bytes, u32 alignment, Witness who, bool writes) {
  Place place{};
  if (const u64 index = (address - kBufferWindow) >> kBufferShift; index < memory_.regions_.size()) {
    place = {&memory_.regions_[index], address - memory_.regions_[index].base};
  } else {
    // A host address, as a table of pointers or a structure holds.
    for (Region& region : memory_.regions_) {
      const u64 offset = (address & ~kDeviceTag) - reinterpret_cast<u64>(region.bytes());
      if (offset < region.buffer.size || (offset == region.buffer.size && place.region == nullptr))
        place = {&region, offset};
    }
  }
  const auto deed = [&] { return cat(writes ? "writes " : "reads ", bytes, " bytes at "); };
  if (place.region == nullptr) {
    reporter_.stop(Problem::stray_access, who,
                   cat(deed(), "address ", hex(address), ", which is in none of its tensors"));
  }
  const Buffer& buffer = place.region->buffer;
  const auto refuse = [&](Problem problem, const std::string& why) {
    reporter_.stop(problem, who,
                   cat(deed(), "byte ", static_cast<s64>(place.offset), " of ", buffer.name, ", which ", why));
  };
  if (place.offset >= buffer.size || place.offset + bytes > buffer.size)
    refuse(Problem::stray_access, cat("has ", buffer.size, " bytes"));
  if (address % alignment != 0) refuse(Problem::misaligned, "is misaligned");
  if (writes && place.region->is_read_only) refuse(Problem::stray_access, "is read-only");
  return place;
}

bool GlobalPort::write_fresh_lines(Place place, u32 bytes, const std::byte* from) {
  if (reporter_.traces_stores()) return false;
  Region& region = *place.region;
  const u64 at = place.offset + region.skew();
  const u64 in_page = at % ShadowPage::kBytes;
  if (region.tracking != Region::Tracking::marks || at % ShadowPage::kLine != 0 || in_page + bytes > ShadowPage::kBytes)
    return false;
  Region::Page& target = page(region, at);
  if (!target.is_written) keep_original(region, at);
  for (u16& marks : std::span(target.marks).subspan(in_page / ShadowPage::kLine, bytes / ShadowPage::kLine)) {
    if (marks != 0) restart(region);
    marks = UINT16_MAX;
  }
  std::memcpy(region.bytes() + place.offset, from, bytes);
  return true;
}

void GlobalPort::start_marking(Region& region) {
  auto none = Region::Tracking::none;
  region.tracking.compare_exchange_strong(none, Region::Tracking::marks);
  if (region.was_read) restart(region);
}

void GlobalPort::restart(Region& region) {
  region.tracking = Region::Tracking::histories;
  throw Restart{};
}

void GlobalPort::hold(Region& region, u64 index) {
  lock_ = {};
  std::call_once(region.has_pages, [&] {
    region.pages = std::vector<Region::Entry>((region.skew() + region.buffer.size) / ShadowPage::kBytes + 1);
    region.original.reset(new std::byte[region.buffer.size]);
  });
  Region::Entry& entry = region.pages[index];
  lock_ = std::unique_lock(entry.lock);
  if (!entry.page) entry.page = std::make_unique<Region::Page>();
  held_region_ = &region;
  held_index_ = index;
  held_page_ = entry.page.get();
}

void GlobalPort::keep_original(const Region& region, u64 at) {
  copy_page(region, at / ShadowPage::kBytes, region.bytes(), region.original.get());
  held_page_->is_written = true;
}

void GlobalPort::check_poison(const Accessor& who, const Region& region, Location where, u32 bytes) {
  const std::span<std::byte> read(region.bytes() + where.offset, bytes);
  if (std::ranges::all_of(read, [&](std::byte one) { return one == std::byte{memory_.poison_}; })) {
    report_unwritten(reporter_, who.stamp.witness(), where);
  }
}

}  // namespace warpvet::sim
