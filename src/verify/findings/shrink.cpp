#include "verify/findings/shrink.hpp"

namespace warpvet::verify {
namespace {

constexpr int kWarmCalls = 128;
constexpr int kOtherSeeds = 8;

// An error that is only just too large reads as noise, so one that began far larger must stay so.
constexpr double kPlainError = 1000;

/// What a simpler probe must still show.
class Symptom {
 public:
  Symptom(const Outcome& first, Kind kind)
      : kind_(kind), least_(info(kind).is(KindInfo::tolerance) ? std::min(first.multiple / 4, kPlainError) : 0) {}

  bool is_in(const Outcome& outcome) const { return outcome.has(kind_) && outcome.multiple >= least_; }

 private:
  Kind kind_;
  double least_;
};

class SizeShrinker {
 public:
  SizeShrinker(Examiner& examiner, Shapes& shapes, Probe probe, Kind kind)
      : examiner_(examiner),
        shapes_(shapes),
        probe_(std::move(probe)),
        kind_(kind),
        symptom_(examiner.examine(probe_), kind),
        // Each step may cost a compilation, and in a tuning call one for every configuration.
        steps_(probe_.scenario.starts_with(scenario::tuning) ? 3 : 10) {}

  Probe shrink() && {
    Sizes least = probe_.sizes;
    for (const Shapes::Axis& axis : shapes_.axes()) least = Shapes::set(least, axis, lowest(axis));
    if (accept(least) || accept_with_other_values(least)) return probe_;
    if (shapes_.footprint(probe_.sizes).largest > 8 * shapes_.footprint(shapes_.reduced()).largest) {
      accept(shapes_.reduced());
    }
    for (const Shapes::Axis& axis : shapes_.axes()) lower(axis, lowest(axis));
    for (const Shapes::Axis& axis : shapes_.axes()) {
      if (!lower(axis, lowest(axis) + 1) && !lower(axis, lowest(axis) + 2)) bisect(axis);
    }
    return probe_;
  }

 private:
  std::int64_t lowest(const Shapes::Axis& axis) const {
    return std::min(Shapes::get(shapes_.smallest(), axis), Shapes::get(probe_.sizes, axis));
  }

  /// A fault that needed a layout must still need it, or what shows at these sizes is another one.
  bool shows_fault(const Probe& probe) {
    if (!symptom_.is_in(examiner_.examine(probe))) return false;
    return probe.layout == Layout::dense || !examiner_.examine(probe.with(&Probe::layout, Layout::dense)).has(kind_);
  }

  /// So few values may all miss the fault by chance. The sizes stay, so nothing is compiled.
  bool accept_with_other_values(const Sizes& sizes) {
    if (sizes == probe_.sizes || !shapes_.footprint(sizes).valid) return false;
    for (int step = 0; step <= kOtherSeeds; ++step) {
      const Probe other = probe_.at(sizes).with(&Probe::seed, probe_.seed + step);
      if (!examiner_.examine(other).answered) return false;
      if (!shows_fault(other)) continue;
      probe_ = other;
      return true;
    }
    return false;
  }

  void bisect(const Shapes::Axis& axis) {
    for (std::int64_t passing = lowest(axis) + 2; steps_ > 0;) {
      const auto failing = static_cast<double>(Shapes::get(probe_.sizes, axis));
      const std::int64_t middle =
          Shapes::round_up(axis, std::llround(std::sqrt(failing * static_cast<double>(passing))));
      if (middle <= passing || middle >= Shapes::get(probe_.sizes, axis)) return;
      if (!lower(axis, middle)) passing = middle;
    }
  }

  bool lower(const Shapes::Axis& axis, std::int64_t size) {
    size = Shapes::round_up(axis, size);
    return size < Shapes::get(probe_.sizes, axis) && accept(Shapes::set(probe_.sizes, axis, size));
  }

  bool accept(const Sizes& sizes) {
    if (steps_ <= 0 || sizes == probe_.sizes || !shapes_.footprint(sizes).valid) return false;
    steps_ -= examiner_.examine(probe_.at(sizes)).ended_process ? 5 : 1;
    if (!shows_fault(probe_.at(sizes))) return false;
    probe_.sizes = sizes;
    return true;
  }

  Examiner& examiner_;
  Shapes& shapes_;
  Probe probe_;
  Kind kind_;
  Symptom symptom_;
  int steps_;
};

}  // namespace

Probe simplify(Examiner& examiner, Probe probe, const Probe& base, Kind kind) {
  const Symptom symptom(examiner.examine(probe), kind);
  const auto accept = [&](const Probe& simpler) {
    if (simpler == probe || !symptom.is_in(examiner.examine(simpler))) return false;
    probe = simpler;
    return true;
  };
  if (accept(base.at(probe.sizes))) return probe;
  const auto restore = [&](auto field) { accept(probe.with(field, base.*field)); };
  restore(&Probe::scenario);
  if (examiner.problem().scenario(probe.scenario).differentiates) accept(probe.under(scenario::gradients));
  restore(&Probe::plant);
  restore(&Probe::integers);
  restore(&Probe::argument);
  restore(&Probe::gradient_layout);
  restore(&Probe::left_out);
  restore(&Probe::layout);
  restore(&Probe::dtype);
  restore(&Probe::config);
  restore(&Probe::earlier_calls);
  accept(probe.with(&Probe::other_weights, false).with(&Probe::model_seed, base.model_seed));
  restore(&Probe::train);
  restore(&Probe::values);
  return probe;
}

std::optional<Probe> make_self_contained(Examiner& examiner, const Probe& probe, Kind kind) {
  for (const int calls : {probe.earlier_calls, 1, kWarmCalls}) {
    Probe attempt = probe.with(&Probe::earlier_calls, calls);
    if (calls >= probe.earlier_calls && examiner.examine_afresh(attempt).has(kind)) return attempt;
  }
  return std::nullopt;
}

Probe shrink_sizes(Examiner& examiner, Shapes& shapes, Probe probe, Kind kind) {
  return SizeShrinker(examiner, shapes, std::move(probe), kind).shrink();
}

}  // namespace warpvet::verify
