#include "verify/gates/aiming.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

constexpr int kMostMisfits = 3;

void vary_one_at_a_time(Inquiry& inquiry) {
  Shapes& shapes = inquiry.shapes();
  const Probe& base = inquiry.base();
  for (const Shapes::Axis& axis : shapes.axes()) {
    const std::int64_t usual = Shapes::get(base.sizes, axis);
    for (const std::int64_t size : {Shapes::get(shapes.primes(), axis), Shapes::round_up(axis, usual + usual / 2)}) {
      const Sizes sizes = Shapes::set(base.sizes, axis, size);
      if (sizes.empty() || !shapes.footprint(sizes).valid || !shapes.affordable(sizes)) continue;
      if (inquiry.judge(base.at(sizes)).answered) break;
    }
  }
}

/// For a kernel that refuses small sizes. The stated ones stand in where it refuses those next to the base's too.
void step_each_way(Inquiry& inquiry) {
  Shapes& shapes = inquiry.shapes();
  const Probe& base = inquiry.base();
  for (const Shapes::Axis& axis : shapes.axes()) {
    for (const std::int64_t step : {axis.step, -axis.step}) {
      for (const Sizes& usual : {base.sizes, shapes.largest().value_or(base.sizes)}) {
        const std::int64_t size = Shapes::get(usual, axis) + step;
        const Sizes sizes = Shapes::set(usual, axis, size);
        if (size < 1 || !shapes.footprint(sizes).valid || !shapes.affordable(sizes)) continue;
        if (inquiry.judge(base.at(sizes)).answered && inquiry.runs_own_code(base.at(sizes))) break;
      }
    }
  }
}

void go_far(Inquiry& inquiry, const Shapes::Axis& axis, std::int64_t size) {
  Shapes& shapes = inquiry.shapes();
  // Where the other sizes are one, the answer may be a constant, which shows nothing.
  for (const Sizes& others : {inquiry.least_sizes(), shapes.small()}) {
    const auto sizes = shapes.along(axis, size, others);
    if (!sizes) break;
    const Outcome& outcome = inquiry.judge_if_quick(inquiry.base().at(*sizes));
    if (!outcome.answered) break;
    // An axis may be long while every index into it is small.
    for (const Probe& edge : inquiry.integer_cases()) {
      if (edge.integers && edge.integers->pattern == IntegerPattern::ends) inquiry.judge_if_quick(edge.at(*sizes));
    }
    if (outcome.counts) break;
  }
}

void go_to_extremes(Inquiry& inquiry) {
  Shapes& shapes = inquiry.shapes();
  const Probe& base = inquiry.base();
  for (const Shapes::Axis& axis : shapes.axes()) {
    if (const auto sizes = shapes.empty(axis, base.sizes)) {
      // Nearly every kernel refuses an empty row, and only an empty batch is common enough to tell of that.
      const bool is_batch = &axis == shapes.axes().data();
      if (is_batch || !inquiry.peek(base.at(*sizes)).has(Kind::refusal)) inquiry.judge(base.at(*sizes));
    }
    for (const std::int64_t size : Shapes::kFarSizes) go_far(inquiry, axis, size);
  }
}

/// A grid, a count or a workspace kept from an earlier call must not outlive its shape.
void reshape(Inquiry& inquiry) {
  Shapes& shapes = inquiry.shapes();
  const Probe& base = inquiry.base();
  Sizes earlier = base.sizes;
  for (const Shapes::Axis& axis : shapes.axes()) {
    const Sizes halved = Shapes::set(earlier, axis, Shapes::round_up(axis, (Shapes::get(earlier, axis) + 1) / 2));
    const Footprint needs = shapes.footprint(halved);
    if (needs.valid && needs.weights == shapes.footprint(base.sizes).weights) earlier = halved;
  }
  if (earlier != base.sizes) inquiry.judge(base.under(scenario::reshaped).with(&Probe::earlier_sizes, earlier));
}

void mismatch_shapes(Inquiry& inquiry) {
  const Probe probe = inquiry.base().under(scenario::mismatched);
  for (int input = 0; input < std::min(inquiry.problem().inputs, kMostMisfits); ++input) {
    for (const int axis : {0, 1}) {
      const Probe misfit = probe.with(&Probe::misfit_input, input).with(&Probe::misfit_axis, axis);
      if (inquiry.peek(misfit).has(Kind::unchecked_shape)) return static_cast<void>(inquiry.judge(misfit));
    }
  }
}

void run(Inquiry& inquiry) {
  if (!inquiry.reaches(Level::general)) return;
  Shapes& shapes = inquiry.shapes();
  const Probe& base = inquiry.base();
  if (shapes.axes().empty()) inquiry.skip("no size of the problem can be changed");
  const auto judge = [&](const Probe& probe) {
    return !probe.sizes.empty() && shapes.affordable(probe.sizes) && inquiry.judge(probe).answered;
  };

  const Probe ragged = base.at(shapes.primes());
  if (judge(ragged)) {
    for (const Probe& probe : inquiry.other_configs(ragged)) judge(probe);
    // Padding that reads as zero beats every negative value, and hides among signed ones.
    judge(ragged.with(Values{Pattern::uniform, 1, -2}));
    judge(ragged.with(Values{Pattern::uniform, 1, 1}));
    if (const auto other_mode = inquiry.other_mode()) {
      for (const Probe& probe : inquiry.each_config(other_mode->at(ragged.sizes))) judge(probe);
    }
  } else {
    vary_one_at_a_time(inquiry);
  }
  if (!inquiry.is_over() && inquiry.peek(ragged).seen.launches == 0 && !inquiry.runs_own_code(ragged))
    step_each_way(inquiry);
  for (const Sizes& sizes :
       {shapes.reduced(), shapes.smallest(), shapes.around_tile(1), shapes.around_tile(-1), shapes.vectors()}) {
    judge(base.at(sizes));
  }
  // These made the base give way to larger sizes, and what went wrong on them may not go wrong twice.
  if (base.sizes != shapes.reduced()) {
    for (const Sizes& sizes : {shapes.reduced(), shapes.reduced_batch()}) {
      if (sizes != base.sizes) judge(base.at(sizes).with(Values{Pattern::native}));
    }
  }
  const std::optional<Probe> other_mode = inquiry.other_mode();
  for (const Shapes::Axis& axis : shapes.axes()) {
    judge(base.at(shapes.longer(axis)));
    if (other_mode) judge(other_mode->at(shapes.longer(axis)));
  }
  if (const auto stated = other_mode ? inquiry.stated_path() : std::nullopt) judge(other_mode->at(stated->sizes));
  if (inquiry.is_over()) return;
  go_to_extremes(inquiry);
  aim_sizes(inquiry);
  reshape(inquiry);
  mismatch_shapes(inquiry);
}

}  // namespace

const Gate cmp_03 = {
    .id = "CMP-03",
    .title = "shapes",
    .in_paper = true,
    .tolerance_free = false,
    .contract = "agrees at other shapes, and refuses mismatched shapes that the reference refuses",
    .method =
        "The sizes in the problem's source are rewritten: ones, unequal primes, one either side of a tile, whole "
        "vectors, each longer than stated, zero, 4,099, 65,539, and either side of each constant that the kernel "
        "compares with. "
        "If the kernel refuses the primes, sizes are varied one at a time, and by one each way.",
    .run = run,
    .lowest = Level::general,
};

}  // namespace warpvet::verify::gates
