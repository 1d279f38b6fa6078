#include "verify/gates/aiming.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

constexpr std::size_t kMostLeftOut = 6;

void vary_values(Inquiry& inquiry, const Probe& probe) {
  // An epsilon shows only beside small values.
  for (const double scale : {4.0, 3e-3, 50.0, 1e-6}) inquiry.judge(probe.with(Values{.scale = scale}));
  aim_values(inquiry, probe);
  inquiry.judge(probe.with(&Probe::train, !probe.train));
  if (inquiry.shapes().footprint(probe.sizes).weights > 0) {
    inquiry.judge(probe.with(&Probe::other_weights, true).with(&Probe::model_seed, probe.model_seed + 1));
  }
  for (const Probe& edge : inquiry.integer_cases()) inquiry.judge(edge.under(probe.scenario));
  for (const Probe& edge : inquiry.argument_cases()) inquiry.judge(edge.under(probe.scenario));
}

void vary_sizes(Inquiry& inquiry, const Probe& probe) {
  if (!inquiry.reaches(Level::general)) return;
  Shapes& shapes = inquiry.shapes();
  const Probe ragged = probe.at(inquiry.ragged().sizes);
  for (const Probe& one : inquiry.each_config(ragged)) inquiry.judge(one);
  inquiry.judge(ragged.with(Values{Pattern::uniform, 1, -2}));
  // Only where the forward is right, so that its fault is not told twice.
  const auto judge = [&](const Sizes& sizes) {
    if (!inquiry.is_over() && shapes.affordable(sizes) && inquiry.is_right_at(sizes))
      inquiry.judge_if_quick(probe.at(sizes));
  };
  for (const Sizes& sizes : {shapes.smallest(), shapes.around_tile(1), shapes.around_tile(-1), shapes.vectors()})
    judge(sizes);
  // Many a gradient is zero where a size is one.
  const Sizes others =
      inquiry.runs_own_code(inquiry.base().at(shapes.small())) ? shapes.small() : inquiry.least_sizes();
  for (const Shapes::Axis& axis : shapes.axes()) {
    judge(shapes.longer(axis));
    // A backward sums along axes that the forward does not.
    for (const std::int64_t size : Shapes::kFarSizes) {
      if (const auto sizes = shapes.along(axis, size, others)) judge(*sizes);
    }
  }
}

void follow_autograd(Inquiry& inquiry, const Probe& probe) {
  if (!inquiry.reaches(Level::drop_in)) return;
  const Probe shared = probe.under(scenario::shared_gradient);
  for (const Layout layout : {Layout::dense, Layout::padded, Layout::transposed, Layout::broadcast})
    inquiry.judge(shared.with(&Probe::gradient_layout, layout));
  // What may be overwritten is not there for a second backward.
  const Outcome& usual = inquiry.peek(probe);
  if (usual.seen.changed_inputs.empty()) inquiry.judge(probe.under(scenario::second_backward));
  inquiry.judge(probe.under(scenario::second_forward));
  const std::vector<std::string>& ends = usual.gradient_ends;
  for (std::size_t i = 0; i < std::min(ends.size(), kMostLeftOut); ++i)
    inquiry.judge(probe.with(&Probe::left_out, ends[i]));
}

void vary_form(Inquiry& inquiry) {
  const Probe& base = inquiry.base();
  for (const Probe& probe : {base.with(&Probe::layout, Layout::transposed), base.with(&Probe::layout, Layout::strided),
                             base.with(&Probe::dtype, core::DType::bf16)}) {
    if (inquiry.covers(probe) && inquiry.peek(probe).sound()) inquiry.judge(probe.under(scenario::gradients));
  }
}

void run(Inquiry& inquiry) {
  const Probe probe = inquiry.base().under(scenario::gradients);
  const Outcome& first = inquiry.judge(probe);
  if (!first.answered || first.seen.no_backward) return;
  vary_values(inquiry, probe);
  const std::vector<Probe> configs = inquiry.other_configs(probe);
  for (const Probe& other : configs) inquiry.judge(other);
  if (!configs.empty()) inquiry.judge(probe.under(scenario::tuning_backward));
  if (!first.sound()) return;
  vary_sizes(inquiry, probe);
  follow_autograd(inquiry, probe);
  vary_form(inquiry);
}

}  // namespace

const Gate cmp_02 = {
    .id = "CMP-02",
    .title = "gradients",
    .in_paper = true,
    .tolerance_free = false,
    .contract = "has the reference's gradients for inputs and weights, where it defines a backward",
    .method =
        "Both sides are given the same random gradient for each output: dense, strided and broadcast. It must survive "
        "the backward. The backward is also run twice, after a second forward, with each input, weight and output left "
        "out in turn, and at other values, sizes and autotune configurations. A kernel that launches its own code "
        "outside any autograd.Function defines no backward, and the gate is skipped.",
    .run = run,
};

}  // namespace warpvet::verify::gates
