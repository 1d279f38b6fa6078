#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) {
  const Probe& base = inquiry.base();
  if (inquiry.shapes().footprint(base.sizes).reduction < 2) return inquiry.skip("the reference has no sum");
  for (const int axis : {-1, 0, 1}) inquiry.judge(base.with(Values{Pattern::cancel, 1e-7, 0, axis, 0}));
  inquiry.judge(base.with(Values{.offset = 1000}));
}

}  // namespace

const Gate ord_03 = {
    .id = "ORD-03",
    .title = "cancellation",
    .in_paper = true,
    .tolerance_free = false,
    .contract = "survives cancellation as well as some valid order of the sum does",
    .method =
        "Inputs run 1, 1e-7, -1, 1e-7, ... along each of their first axes, or sit on an offset of 1,000. Forward, "
        "reversed and strided sequential sums are all valid.",
    .run = run,
    .lowest = Level::general,
};

}  // namespace warpvet::verify::gates
