#include "verify/gates/aiming.hpp"

#include <cmath>
#include <set>

namespace warpvet::verify {
namespace {

constexpr std::size_t kMostValues = 6;
// Each may cost a compilation.
constexpr std::size_t kMostSizes = 12;
constexpr double kLargestSize = 1 << 22;
constexpr std::int64_t kMostElementsForConfigs = 1 << 25;

class SizeAimer {
 public:
  explicit SizeAimer(Inquiry& inquiry) : inquiry_(inquiry), shapes_(inquiry.shapes()) {}

  void aim_at(const Threshold& threshold) {
    const auto size = static_cast<std::int64_t>(threshold.value);
    const auto has_gap = [&] { return inquiry_.examiner().coverage().guards_a_gap(threshold); };
    // The innermost size is the one that kernels most often switch on.
    for (auto axis = shapes_.axes().rbegin(); axis != shapes_.axes().rend(); ++axis) {
      const bool was_passed =
          inquiry_.examiner().has_counted([&](const Probe& probe) { return Shapes::get(probe.sizes, *axis) > size; });
      const bool had_gap = has_gap();
      if (had_gap || threshold.is_equality) ask(*axis, size);
      if (had_gap || !was_passed) ask(*axis, size + 1);
      if (size > 1 && has_gap()) ask(*axis, size - 1);
    }
  }

 private:
  void ask(const Shapes::Axis& axis, std::int64_t size) {
    for (const Sizes& others : {shapes_.small(), shapes_.smallest(), inquiry_.base().sizes}) {
      const std::optional<Sizes> sizes = shapes_.along(axis, size, others);
      if (!sizes || asked_.size() >= kMostSizes) continue;
      const Probe probe = inquiry_.base().at(*sizes);
      asked_.insert(*sizes);
      if (!inquiry_.judge_if_quick(probe).answered) continue;
      if (inquiry_.backward()) inquiry_.judge_if_quick(probe.under(scenario::gradients));
      return;
    }
  }

  Inquiry& inquiry_;
  Shapes& shapes_;
  std::set<Sizes> asked_;
};

/// Host code may choose its grid by the amount of work, and that grid may then not fit every configuration's tile.
void try_configs_past_thresholds(Inquiry& inquiry) {
  Shapes& shapes = inquiry.shapes();
  const Probe& base = inquiry.base();
  if (shapes.axes().empty() || inquiry.other_configs(base).empty()) return;
  const Shapes::Axis& batch = shapes.axes().front();
  const std::int64_t usual = Shapes::get(base.sizes, batch);
  std::set<std::int64_t, std::greater<>> limits;
  for (const Threshold& threshold : inquiry.examiner().coverage().thresholds()) {
    const bool is_on_host = threshold.may_be_size && !threshold.may_be_value && !threshold.is_equality;
    if (is_on_host && threshold.value >= static_cast<double>(usual) && threshold.value <= kLargestSize)
      limits.insert(static_cast<std::int64_t>(threshold.value));
  }
  for (const std::int64_t limit : limits) {
    // A multiple of the usual size seldom needs another compilation.
    const auto sizes = shapes.along(batch, (limit / usual + 1) * usual, base.sizes, kMostElementsForConfigs);
    if (!sizes) continue;
    for (const Probe& probe : inquiry.each_config(base.at(*sizes))) inquiry.judge_if_quick(probe);
    return;
  }
}

}  // namespace

void aim_values(Inquiry& inquiry, const Probe& probe) {
  std::set<double> asked;
  for (const Threshold& threshold : std::vector(inquiry.examiner().coverage().thresholds())) {
    const double size = std::abs(threshold.value);
    // Zero and one lie among the usual values.
    if (!threshold.may_be_value || size == 1 || size < 1e-9 || size > 1e9) continue;
    if (asked.size() >= kMostValues || !asked.insert(threshold.value).second) continue;
    for (const double centre : {threshold.value, -threshold.value})
      inquiry.judge(probe.with(Values{.scale = size / 4, .offset = centre}));
    // It may be the norm of a row that is compared.
    const auto terms = static_cast<double>(inquiry.shapes().footprint(probe.sizes).reduction);
    if (size < 1 && terms > 1) inquiry.judge(probe.with(Values{.scale = size / 2 / std::sqrt(terms)}));
    // Equal terms round the same way every time, which no witness imitates inside a product. At a kink, a gradient is
    // open.
    if (threshold.is_equality && !inquiry.problem().products && probe.scenario == scenario::ordinary)
      inquiry.judge(probe.with(Values{Pattern::constant, 1, threshold.value}));
  }
}

void aim_sizes(Inquiry& inquiry) {
  SizeAimer aimer(inquiry);
  // A probe may reach code with thresholds of its own, which join the list.
  for (std::size_t next = 0; next < inquiry.examiner().coverage().thresholds().size(); ++next) {
    const Threshold threshold = inquiry.examiner().coverage().thresholds()[next];
    if (threshold.may_be_size && threshold.value >= 2 && threshold.value <= kLargestSize) aimer.aim_at(threshold);
  }
  try_configs_past_thresholds(inquiry);
}

}  // namespace warpvet::verify
