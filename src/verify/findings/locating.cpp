#include "verify/findings/locating.hpp"

#include "verify/examining/examiner.hpp"
#include "verify/planning/shapes.hpp"

namespace warpvet::verify {
namespace {

constexpr std::int64_t kQuickElements = 1 << 20;
constexpr std::int64_t kQuickWork = 1 << 28;

class Locator {
 public:
  Locator(Reference& reference, Subject& subject) : reference_(reference), examiner_(reference, subject) {}

  std::optional<Fault> locate(Kind kind, Probe probe) {
    // The simulator checks every access, and so needs no guard pages.
    if (probe.scenario.starts_with("guard_"))
      probe.scenario =
          reference_.problem().scenario(probe.scenario).differentiates ? scenario::gradients : scenario::ordinary;
    if (kind == Kind::index_overflow) return explain(kind, probe);
    const Footprint needs = reference_.footprint(probe.sizes);
    if (needs.largest <= kQuickElements && needs.work <= kQuickWork) {
      std::optional<Fault> found = explain(kind, probe);
      // On the smallest input, the store that leaves a gap may not run at all.
      if (found || (kind != Kind::unwritten && !examiner_.examine(probe).too_long)) return found;
    }
    // A fault that ended its process was not shrunk.
    if (!shapes_) shapes_.emplace(reference_, probe.seed);
    for (const Sizes& sizes : {shapes_->primes(), shapes_->reduced()}) {
      if (auto found = explain(kind, probe.at(sizes))) return found;
    }
    return std::nullopt;
  }

 private:
  std::optional<Fault> explain(Kind kind, const Probe& probe) {
    const Outcome& outcome = examiner_.examine(probe);
    // A GPU shows these only by what they lead to.
    for (const Kind seen : {kind, Kind::out_of_bounds, Kind::misaligned, Kind::race, Kind::deadlock}) {
      const Fault* fault = outcome.find(seen);
      if (fault != nullptr && fault->line.number > 0) return *fault;
    }
    return outcome.has(kind) ? examiner_.locate(probe, *outcome.find(kind)) : std::nullopt;
  }

  Reference& reference_;
  Examiner examiner_;
  std::optional<Shapes> shapes_;
};

}  // namespace

std::vector<std::optional<Fault>> locate(Reference& reference, Subject& subject,
                                         const std::vector<Sighting>& sightings) {
  std::vector<std::optional<Fault>> found(sightings.size());
  try {
    if (subject.load()) return found;
    Locator locator(reference, subject);
    for (std::size_t i = 0; i < found.size(); ++i) found[i] = locator.locate(sightings[i].kind, sightings[i].probe);
  } catch (const core::CannotJudge&) {
    // The verdict stands without lines, so those that were found by then are enough.
    return found;
  }
  return found;
}

}  // namespace warpvet::verify
