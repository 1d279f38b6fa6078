#include "verify/gates/aiming.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

constexpr int kMostDraws = 6;
constexpr Values kZeros{Pattern::constant};
constexpr Values kHuge{.scale = 1e6};
constexpr Values kFarBelow{Pattern::uniform, 1e6, -2e6};
constexpr Values kTiny{.scale = 1e-6};
constexpr Values kOffset{.offset = 1000};

void vary_values(Inquiry& inquiry) {
  const Probe& base = inquiry.base();
  // 3e-3 puts a variance beside the usual epsilons; 50 is past where exp(2x) overflows.
  for (const Values& values : {Values{Pattern::native}, Values{Pattern::uniform, 1, -2}, Values{Pattern::integers},
                               Values{Pattern::ramp}, kZeros, Values{.scale = 3e-3}, Values{.scale = 50}, kOffset,
                               Values{.offset = -1000}, Values{Pattern::uneven}, kTiny, kHuge, kFarBelow}) {
    inquiry.judge(base.with(values));
  }
  // With these as the largest values, the scale of an 8-bit or a 4-bit quantiser is exact.
  for (const double largest : {127, 7}) {
    if (inquiry.problem().quantises) inquiry.judge(base.with(Values{Pattern::halves, 1, largest}));
  }
  const int draws = inquiry.problem().draws;
  for (int draw = 0; draws > 1 && draw < std::min(draws, kMostDraws); ++draw) {
    for (Values values : {kZeros, kOffset, kTiny, kHuge, kFarBelow}) {
      values.only = draw;
      inquiry.judge(base.with(values));
    }
  }
}

/// Each of these builds a new model, so a large one gets only the first.
void change_weights(Inquiry& inquiry) {
  const Probe& base = inquiry.base();
  inquiry.judge(base.with(&Probe::train, false).under(scenario::stepped_weights));
  if (inquiry.shapes().footprint(base.sizes).weights >= core::kLargeTensor) return;
  inquiry.judge(base.with(&Probe::train, true).under(scenario::stepped_weights));
  inquiry.judge(base.with(&Probe::train, false).under(scenario::loaded_weights));
  inquiry.judge(base.under(scenario::overwritten_weights));
}

void vary_model(Inquiry& inquiry) {
  const Probe& base = inquiry.base();
  inquiry.judge(base.with(&Probe::train, !base.train));
  inquiry.judge(base.with(&Probe::train, false).under(scenario::after_training));
  if (inquiry.shapes().footprint(base.sizes).weights == 0) return;
  const Probe reweighted = base.with(&Probe::other_weights, true).with(&Probe::model_seed, base.model_seed + 1);
  inquiry.judge(reweighted);
  inquiry.judge(reweighted.with(&Probe::train, !base.train));
  inquiry.judge(base.under(scenario::unmatched_weights));
  change_weights(inquiry);
}

void try_configs(Inquiry& inquiry, const Probe& probe) {
  const std::vector<Probe> others = inquiry.other_configs(probe);
  if (others.empty()) return;
  inquiry.judge(probe.under(scenario::tuning));
  for (const Probe& other : others) inquiry.judge(other);
}

void vary_autotuning(Inquiry& inquiry) {
  try_configs(inquiry, inquiry.base());
  if (const auto other_mode = inquiry.other_mode()) try_configs(inquiry, *other_mode);
}

void vary_stated_path(Inquiry& inquiry) {
  const auto stated = inquiry.stated_path();
  if (!stated) return;
  // A tile may cover a reduced size and not this one.
  for (const Probe& probe : inquiry.each_config(*stated)) inquiry.judge(probe);
  for (const Values& values : {Values{.scale = 50}, kOffset}) inquiry.judge(stated->with(values));
}

void run(Inquiry& inquiry) {
  const Probe& base = inquiry.base();
  const auto stated = inquiry.stated();
  // Quick sizes come first, since a fault that they show is quick to shrink.
  inquiry.judge(base);
  if (stated) inquiry.judge(stated->with(Values{Pattern::native}));
  inquiry.judge(base.with(&Probe::earlier_calls, 1).with(&Probe::seed, base.seed + 1));
  vary_values(inquiry);
  vary_model(inquiry);
  for (const Probe& probe : inquiry.integer_cases()) inquiry.judge(probe);
  for (const Probe& probe : inquiry.argument_cases()) inquiry.judge(probe);
  aim_values(inquiry, base);
  vary_autotuning(inquiry);
  vary_stated_path(inquiry);
  if (!inquiry.shapes().affordable({})) {
    for (const Probe& probe : inquiry.long_sums()) inquiry.judge(probe);
  }
  inquiry.judge(inquiry.warmed());
}

}  // namespace

const Gate cmp_01 = {
    .id = "CMP-01",
    .title = "values",
    .in_paper = true,
    .tolerance_free = false,
    .contract =
        "agrees with the reference in every output and updated buffer, whatever the values, indices, masks, arguments, "
        "weights, mode, earlier calls and autotune configuration",
    .method =
        "Inputs are signed, zero, huge, tiny, offset, uneven, whole and long, varied together and one at a time. "
        "Integers and masks take their edge cases, and weights change between calls. Each result is measured against "
        "the reference in fp64, in multiples of the error of known-right runs on the same input.",
    .run = run,
};

}  // namespace warpvet::verify::gates
