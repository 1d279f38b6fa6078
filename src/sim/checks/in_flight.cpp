#include "sim/checks/in_flight.hpp"

#include "core/text.hpp"
#include "sim/block.hpp"

namespace warpvet::sim {

void InFlight::reset() {
  marks_.clear();
  commits_.clear();
  issued_ = waited_ = 0;
  is_fenced = false;
}

void InFlight::inspect(Warp& warp, Mask lanes) {
  const Site& site = warp.block.program.sites[warp.op];
  const bool is_move = site.spelling.starts_with("mov.");
  const bool is_product = site.spelling.starts_with("wgmma.");
  Mark passed;
  for (const u32 read : site.reads) {
    const Mark mark = marks_[read];
    if (mark.is_load ? mark.number != load_batch_ : mark.number <= waited_) continue;
    Reporter& reporter = warp.block.reporter;
    if (is_move) {
      passed = mark;
    } else if (mark.is_load) {
      finish_loads();
    } else if (!(is_product && std::ranges::count(site.writes, read) != 0) &&
               reporter.is_new(Problem::missing_wait, Severity::fault, warp.op, mark.op)) {
      reporter.add(Problem::missing_wait, Severity::fault, warp.witness(first_lane(lanes)),
                   core::cat("uses the result of ", reporter.place(mark.op), " before wgmma.wait_group"));
    }
  }
  for (const u32 written : site.writes) marks_[written] = passed;
}

void InFlight::mark_results(const Warp& warp, Mark mark) {
  marks_.resize(warp.block.program.register_count);
  for (const u32 written : warp.block.program.sites[warp.op].writes) marks_[written] = mark;
}

void InFlight::issue_product(const Warp& warp) { mark_results(warp, {++issued_, warp.op, false}); }

void InFlight::commit_products() {
  if (commits_.size() == kMostPending) commits_.pop_front();
  commits_.push_back(issued_);
}

u64 InFlight::wait_products(u32 kept) {
  for (; commits_.size() > kept; commits_.pop_front()) waited_ = commits_.front();
  return waited_;
}

void InFlight::issue_load(const Warp& warp, std::function<void()> finish) {
  if (loads_.size() == kMostPending) finish_loads();
  loads_.push_back(std::move(finish));
  mark_results(warp, {load_batch_, warp.op, true});
}

void InFlight::finish_loads() {
  for (const auto& finish : loads_) finish();
  loads_.clear();
  ++load_batch_;
}

}  // namespace warpvet::sim
