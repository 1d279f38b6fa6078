#include "sim/checks/in_flight.hpp"

#include "core/text.hpp"
#include "sim/block.hpp"

namespace warpvet::sim {

void InFlight::choose_ops(Program& program) {
  std::vector<std::vector<const Site*>> moves_from(program.register_count);
  std::vector<const Site*> markers;
  for (const Site& site : program.sites) {
    if (site.is_wgmma || site.is_tcgen05) markers.push_back(&site);
    for (const u32 read : site.reads) {
      if (site.is_move) moves_from[read].push_back(&site);
    }
  }
  std::vector<bool> may_be_marked(program.register_count);
  for (std::size_t at = 0; at < markers.size(); ++at) {
    for (const u32 written : markers[at]->writes) {
      if (!may_be_marked[written]) std::ranges::copy(moves_from[written], std::back_inserter(markers));
      may_be_marked[written] = true;
    }
  }
  const auto has_any = [&](const std::vector<u32>& registers) {
    return std::ranges::any_of(registers, [&](u32 one) -> bool { return may_be_marked[one]; });
  };
  for (std::size_t at = 0; at < program.ops.size(); ++at)
    program.ops[at].may_meet_flight = has_any(program.sites[at].reads) || has_any(program.sites[at].writes);
}

void InFlight::reset() {
  marks_.clear();
  commits_.clear();
  issued_ = waited_ = 0;
  is_fenced = false;
}

void InFlight::inspect(Warp& warp, Mask lanes) {
  const Site& site = warp.block.program.sites[warp.op];
  Mark passed;
  // A wgmma may take the results of an earlier one as its own accumulator, and these come in the same order.
  auto own = site.writes.begin();
  for (const u32 read : site.reads) {
    const Mark& mark = marks_[read];
    if (mark.is_load ? mark.number != load_batch_ : mark.number <= waited_) continue;
    Reporter& reporter = warp.block.reporter;
    if (site.is_move) {
      passed = mark;
    } else if (mark.is_load) {
      reporter.add_once(Problem::missing_wait, Severity::departure, warp.witness(first_lane(lanes)),
                        "uses the result of a tcgen05.ld before tcgen05.wait::ld");
      finish_loads();
    } else if (site.is_wgmma && own != site.writes.end() && *own == read) {
      ++own;
    } else if (!(site.is_wgmma && std::ranges::count(site.writes, read) != 0) &&
               reporter.is_new(Problem::missing_wait, Severity::fault, warp.op, mark.op)) {
      reporter.add(Problem::missing_wait, Severity::fault, warp.witness(first_lane(lanes)),
                   core::cat("uses the result of ", reporter.place(mark.op), " before wgmma.wait_group"));
    }
  }
  // A wgmma is about to mark its own.
  if (!site.is_wgmma) mark_all(site.writes, passed.number, passed.op, passed.is_load);
}

/// Field by field, since copying a mark that has just been built stalls the host.
void InFlight::mark_all(const std::vector<u32>& registers, u64 number, u32 op, bool is_load) {
  Mark* marks = marks_.data();
  for (const u32 written : registers) {
    marks[written].number = number;
    marks[written].op = op;
    marks[written].is_load = is_load;
  }
}

void InFlight::mark_results(const Warp& warp, u64 number, bool is_load) {
  marks_.resize(warp.block.program.register_count);
  mark_all(warp.block.program.sites[warp.op].writes, number, warp.op, is_load);
}

void InFlight::issue_product(const Warp& warp) { mark_results(warp, ++issued_, false); }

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
  mark_results(warp, load_batch_, true);
}

void InFlight::finish_loads() {
  for (const auto& finish : loads_) finish();
  loads_.clear();
  ++load_batch_;
}

}  // namespace warpvet::sim
