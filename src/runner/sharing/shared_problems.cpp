#include "runner/sharing/shared_problems.hpp"

#include <utility>

namespace warpvet::runner {
namespace {

// A check asks for its base probe again under each scenario and configuration.
constexpr std::size_t kRoomOfALoneCheck = 32 << 20;
constexpr std::size_t kHostRoomOfACheck = 256 << 20;
constexpr std::size_t kMostHostRoom = 4 * kHostRoomOfACheck;
// Each further check of a problem has reserved more than this, for an oracle that it seldom needs.
constexpr std::size_t kDeviceRoomOfACheck = 256 << 20;
constexpr int kMostUnusedProblems = 2;

}  // namespace

SharedProblems::Use::Use(SharedProblems& all, const std::optional<std::string>& identity) : all_(&all) {
  const std::scoped_lock lock(all.mutex_);
  const auto known = std::ranges::find_if(all.problems_, [&](const auto& one) { return one->identity == identity; });
  is_first_ = known == all.problems_.end();
  problem_ = is_first_ ? std::make_shared<SharedProblem>() : *known;
  ++problem_->checks;
  if (!identity) {
    problem_->replies.set_room({.host = kRoomOfALoneCheck});
    return;
  }
  problem_->identity = *identity;
  all.problems_.remove(problem_);
  all.problems_.push_front(problem_);
  all.share_out_room();
}

SharedProblems::Use::~Use() { leave(); }

void SharedProblems::Use::leave() {
  if (all_ == nullptr) return;
  SharedProblems& all = *std::exchange(all_, nullptr);
  const std::scoped_lock lock(all.mutex_);
  ending_ = problem_->workers.shrink_to(--problem_->checks);
  all.share_out_room();
}

void SharedProblems::share_out_room() {
  int unused = 0;
  problems_.remove_if([&](const auto& problem) { return problem->checks == 0 && ++unused > kMostUnusedProblems; });
  for (const auto& problem : problems_) {
    const std::size_t checks = std::max<std::size_t>(problem->checks, 1);
    problem->replies.set_room(
        {.host = std::min(checks * kHostRoomOfACheck, kMostHostRoom), .device = (checks - 1) * kDeviceRoomOfACheck});
  }
}

}  // namespace warpvet::runner
