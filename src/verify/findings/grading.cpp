#include "verify/findings/grading.hpp"

namespace warpvet::verify {

Level Grader::level_of(const Probe& probe, Kind kind, const Probe& base) {
  doubt_.clear();
  // Extreme values only make plain that a total is kept in fp16. It is kept so on all values.
  const Level level = reference_.problem().level_of(kind == Kind::half_total ? probe.with(base.values) : probe);
  if (level != Level::stated) return level;
  return !needs_undefined_values(probe, kind) && shows_at_stated_sizes(probe, kind, base) ? level : Level::general;
}

/// Values on which the reference makes its own NaN or Inf, as by 0 / 0, are not ordinary unless the problem's are so.
bool Grader::needs_undefined_values(const Probe& probe, Kind kind) {
  return info(kind).is(KindInfo::nonfinite) && !examiner_.examine(probe.with(Values{Pattern::native})).has(kind);
}

bool Grader::shows_at_stated_sizes(const Probe& probe, Kind kind, const Probe& base) {
  if (probe.sizes.empty()) return true;
  if (kind == Kind::refusal) return false;
  if (kind == Kind::raises && !shapes_.affordable({})) {
    const Fault* fault = examiner_.examine(probe).find(kind);
    if (fault != nullptr && examiner_.raises_at_stated_sizes(probe, fault->line, fault->detail)) return true;
  }
  // A long run of calls is costly at the stated sizes. If the fault needs those calls, the sizes are not its cause.
  if (probe.earlier_calls > 1) {
    const Probe cold = probe.with(&Probe::earlier_calls, 0);
    return !examiner_.examine(cold).has(kind) || shows_at_stated_sizes(cold, kind, base);
  }
  // What is seen in passing on every probe need not be looked for again on each kind of values.
  if (info(kind).is(KindInfo::passive) && probe != base && probe.with(base.values) == base &&
      examiner_.examine(base).has(kind) && !info(kind).is(KindInfo::tolerance)) {
    return shows_at_stated_sizes(base, kind, base);
  }
  const Sizes largest = shapes_.largest().value_or(base.sizes);
  const Probe usual = base.at(largest).with(Values{Pattern::native}).under(probe.scenario);
  if (!largest.empty() && info(kind).is(KindInfo::by_size) && examiner_.examine(usual).has(kind)) {
    return shows_beyond_reach(usual, kind);
  }
  return examiner_.examine(probe.at(largest)).has(kind) || !repeats(probe, kind);
}

/// The sizes that stand for the stated ones may themselves be the fault's cause, so only the real ones can tell.
bool Grader::shows_beyond_reach(const Probe& probe, Kind kind) {
  const Probe stated = probe.at({});
  if (fits(reference_.problem().device, shapes_.footprint({})) && !examiner_.examine(stated).too_long) {
    return examiner_.examine(stated).has(kind);
  }
  doubt_ = examiner_.examine(probe).find(kind)->detail;
  return false;
}

/// A fault that comes and goes at one size could do so at any.
bool Grader::repeats(const Probe& probe, Kind kind) {
  if (std::ranges::count(repeated_, std::pair(probe, kind)) > 0) return true;
  if (!examiner_.run(probe).has(kind)) return false;
  repeated_.emplace_back(probe, kind);
  return true;
}

}  // namespace warpvet::verify
