#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) {
  std::vector<Probe> probes = inquiry.long_sums();
  if (inquiry.shapes().footprint(inquiry.base().sizes).reduction < 2) return inquiry.skip("the reference has no sum");
  // A kernel that refuses longer sums is still held to the ones it accepts.
  probes.push_back(inquiry.base());
  for (const Probe& probe : probes) {
    if (!inquiry.judge(probe).answered) continue;
    inquiry.judge(probe.with(Values{Pattern::uniform}));
    // Equal terms round the same way every time. No witness imitates that inside a product.
    if (!inquiry.problem().products) inquiry.judge(probe.with(Values{Pattern::constant, 1, 0.1}));
  }
}

}  // namespace

const Gate ord_01 = {
    .id = "ORD-01",
    .title = "long sums",
    .in_paper = true,
    .tolerance_free = false,
    .contract = "keeps a long reduction within the rounding of a valid summation order",
    .method =
        "Each size that a sum runs over is made long, with signed, positive and constant terms. Forward, reversed and "
        "strided sequential sums, and their usual error, set the allowance.",
    .run = run,
};

}  // namespace warpvet::verify::gates
