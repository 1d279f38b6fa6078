#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) {
  const int draws = inquiry.problem().draws;
  for (int only = -1; only < (draws > 1 ? std::min(draws, 3) : 0); ++only) {
    inquiry.judge(inquiry.base().with(Values{.scale = 1e-39, .only = only}));
  }
}

}  // namespace

const Gate exc_02 = {
    .id = "EXC-02",
    .title = "subnormals",
    .in_paper = true,
    .tolerance_free = true,
    .contract = "treats subnormal numbers as the reference does",
    .method = "Inputs are scaled into fp32's subnormal range, together and one at a time.",
    .run = run,
    .lowest = Level::general,
};

}  // namespace warpvet::verify::gates
