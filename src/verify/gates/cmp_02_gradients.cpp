#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) {
  const Probe probe = inquiry.base().under(scenario::gradients);
  const Outcome& first = inquiry.judge(probe);
  if (!first.answered || first.seen.no_backward) return;
  inquiry.judge(probe.with(Values{.scale = 4}));
  inquiry.judge(inquiry.ragged().under(scenario::gradients));
  if (inquiry.shapes().footprint(probe.sizes).weights > 0) {
    inquiry.judge(probe.with(&Probe::other_weights, true).with(&Probe::model_seed, probe.model_seed + 1));
  }
  inquiry.judge(probe.under(scenario::shared_gradient));
}

}  // namespace

const Gate cmp_02 = {
    .id = "CMP-02",
    .title = "gradients",
    .in_paper = true,
    .tolerance_free = false,
    .contract = "has the reference's gradients for inputs and weights, where it defines a backward",
    .method =
        "Both sides are given the same random gradient for each output, which must survive the backward. A kernel that "
        "launches its own code outside "
        "any autograd.Function defines no backward, and the gate is skipped.",
    .run = run,
};

}  // namespace warpvet::verify::gates
