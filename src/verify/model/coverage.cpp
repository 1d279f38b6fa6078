#include "verify/model/coverage.hpp"

#include <algorithm>
#include <cmath>

namespace warpvet::verify {
namespace {

// The facts come from the kernel's own process.
constexpr std::size_t kMostLines = 20'000;
constexpr std::size_t kMostThresholds = 256;

std::optional<GapKind> gap_in(const std::map<Aspect, LineFact>& facts) {
  const auto is = [&](Aspect aspect, auto holds) { return facts.contains(aspect) && holds(facts.at(aspect)); };
  const auto never_taken = [](const LineFact& fact) { return !fact.taken; };
  const auto one_way = [](const LineFact& fact) { return fact.taken != fact.not_taken; };
  if (is(Aspect::statement, never_taken) || is(Aspect::instructions, never_taken) || is(Aspect::mask, never_taken))
    return GapKind::line;
  if (is(Aspect::mask, one_way)) return GapKind::mask;
  return is(Aspect::branch, one_way) ? std::optional(GapKind::branch) : std::nullopt;
}

}  // namespace

void LineCoverage::add(const std::vector<LineFact>& facts, const std::vector<Threshold>& thresholds) {
  for (const LineFact& fact : facts) {
    const std::pair place(fact.line.file, fact.line.number);
    if (facts_.size() >= kMostLines && !facts_.contains(place)) continue;
    LineFact& known = facts_[place].try_emplace(fact.aspect, fact).first->second;
    known.taken = known.taken || fact.taken;
    known.not_taken = known.not_taken || fact.not_taken;
  }
  for (const Threshold& threshold : thresholds) {
    const bool is_new = std::ranges::count(thresholds_, threshold) == 0;
    if (is_new && std::isfinite(threshold.value) && thresholds_.size() < kMostThresholds)
      thresholds_.push_back(threshold);
  }
}

std::vector<Gap> LineCoverage::gaps() const {
  std::vector<Gap> found;
  for (const auto& [place, facts] : facts_) {
    if (const auto kind = gap_in(facts)) found.push_back({facts.begin()->second.line, *kind});
  }
  return found;
}

bool LineCoverage::guards_a_gap(const Threshold& threshold) const {
  return std::ranges::any_of(gaps(), [&](const Gap& gap) {
    return gap.line.file == threshold.file && gap.line.number >= threshold.first_line &&
           gap.line.number <= threshold.last_line;
  });
}

bool LineCoverage::has_threshold_near(std::int64_t size) const {
  return std::ranges::any_of(thresholds_, [size = static_cast<double>(size)](const Threshold& threshold) {
    return threshold.may_be_size && threshold.value <= size && 2 * threshold.value > size;
  });
}

}  // namespace warpvet::verify
