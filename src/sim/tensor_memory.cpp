#include "sim/tensor_memory.hpp"

#include "core/text.hpp"

namespace warpvet::sim {
namespace {

using core::cat;

const std::string kName = "tensor memory";  // NOLINT(cert-err58-cpp)

}  // namespace

void TensorMemory::reset(u8 poison) {
  poison_ = poison;
  pair_steps = 0;
  fenced_.clear();
  allocations_.clear();
  taken_.reset();
  starved_.reset();
  last_size_ = kColumns;
  is_relinquished_ = false;
}

void TensorMemory::refuse(Witness who, const std::string& deed) const {
  reporter_.stop(Problem::tensor_memory, who, deed);
}

template <class Visit>
void TensorMemory::visit(Area area, Visit visit) {
  for (u32 band = area.lane / kBand; band * kBand < area.lane + area.lanes; ++band) {
    History* const row = &histories_[std::size_t{band} * kColumns];
    for (u32 column = area.column, end = column + area.columns; column < end;) {
      u32 next = column + 1;
      // Comparing the run with itself, one column on, finds at once that all are alike.
      if (std::memcmp(row + column, row + next, (end - next) * sizeof(History)) == 0) next = end;
      while (next < end && std::memcmp(row + column, row + next, sizeof(History)) == 0) ++next;
      const History before = row[column];
      visit(row[column], Location{&kName, column, "column"});
      if (std::memcmp(&before, row + column, sizeof before) != 0) std::fill(row + column + 1, row + next, row[column]);
      column = next;
    }
  }
}

std::optional<u32> TensorMemory::allocate(u32 columns, Witness who) {
  const std::string deed = cat("allocates ", columns, " columns of tensor memory");
  if (columns < 32 || columns > kColumns || !std::has_single_bit(columns))
    refuse(who, deed + ", which is not a power of two from 32 to 512");
  if (is_relinquished_) refuse(who, deed + " after the block has relinquished its right to");
  if (columns > last_size_) refuse(who, cat(deed, " after allocating ", last_size_, "; sizes may not grow"));
  cells_.resize(std::size_t{kRows} * kPitch);
  histories_.resize(std::size_t{kRows / kBand} * kColumns);
  for (u32 first = 0; first < kColumns; first += columns) {
    const std::bitset<kColumns> wanted = ~std::bitset<kColumns>() >> (kColumns - columns) << first;
    if ((taken_ & wanted).any()) continue;
    taken_ |= wanted;
    allocations_[first] = {columns, who};
    last_size_ = columns;
    starved_.reset();
    for (u32 lane = 0; lane < kRows; ++lane) std::fill_n(&at(lane, first), columns, poison_ * 0x01010101U);
    visit({0, kRows, first, columns}, [](History& history, Location) { history = {}; });
    return first;
  }
  starved_ = {columns, who};
  return std::nullopt;
}

void TensorMemory::blame_shortage(Witness who) const {
  if (starved_ && starved_->who.thread / kLanes == who.thread / kLanes) {
    refuse(starved_->who, cat("waits for ever for ", starved_->columns,
                              " columns of tensor memory, since its block holds ", taken_.count(), " of the 512"));
  }
}

void TensorMemory::free(u32 address, u32 columns, const Accessor& who) {
  // One call may free neighbouring allocations, or a part of one.
  if (address >= kColumns || columns % 32 != 0 || columns == 0) {
    refuse(who.stamp.witness(),
           cat("frees ", columns, " columns of tensor memory at ", hex(address), ", which is no allocation"));
  }
  check_bounds({0, kRows, address, columns}, who.stamp.witness());
  note_write({0, kRows, address, columns}, who);
  for (u32 column = address; column < address + columns; ++column) taken_.reset(column);
}

void TensorMemory::check_exit() {
  for (auto allocation = allocations_.rbegin(); allocation != allocations_.rend(); ++allocation) {
    if ((taken_ >> allocation->first).any()) {
      refuse(allocation->second.who, cat("allocates ", allocation->second.columns,
                                         " columns of tensor memory that are not freed when the block exits"));
    }
  }
}

void TensorMemory::check_bounds(Area area, Witness who) const {
  if (area.lane + area.lanes > kRows || area.lane % kBand != 0)
    refuse(who, cat("accesses ", area.lanes, " lanes of tensor memory from lane ", area.lane));
  if (area.columns != 0 && area.column + area.columns <= kColumns &&
      (~taken_ >> area.column << (kColumns - area.columns)).none())
    return;
  for (u32 done = 0; done < area.columns; ++done) {
    const u32 column = area.column + done;
    if (column >= kColumns || !taken_[column])
      refuse(who, cat("accesses column ", column, " of tensor memory, which is not allocated"));
  }
}

void TensorMemory::note_read(Area area, const Accessor& who) {
  Accessor plain = who;
  plain.fenced = nullptr;
  visit(area, [&](History& history, Location where) {
    if (history.write.block == 0) report_unwritten(reporter_, who.stamp.witness(), where);
    races_.read(history, plain, where);
  });
}

void TensorMemory::note_write(Area area, const Accessor& who) {
  visit(area, [&](History& history, Location where) { races_.write(history, who, true, where); });
}

void TensorMemory::check_fence(Area area, const Accessor& who, u32 own_stores) {
  const u32 warp = who.stamp.agent;
  const Clock& fenced = fenced_[warp];
  visit(area, [&](const History& history, Location) {
    const Stamp write = history.write;
    const bool is_own = write.agent == own_stores || (write.thread / kLanes == warp && who.is_async);
    if (write.block == who.stamp.block && !is_own && who.follows(write) && write.time > fenced.heard[write.agent]) {
      reporter_.add_once(
          Problem::missing_fence, Severity::departure, who.stamp.witness(),
          "uses tensor memory with no tcgen05.fence::after_thread_sync since it synchronised with the writer");
    }
  });
}

}  // namespace warpvet::sim
