#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) {
  using enum Layout;
  for (const Layout layout : {transposed, strided, padded, broadcast, channels_last, unaligned}) {
    if (layout == channels_last && inquiry.problem().rank < 4) continue;
    inquiry.judge(inquiry.base().with(&Probe::layout, layout));
  }
  if (const auto other_mode = inquiry.reaches(Level::drop_in) ? inquiry.other_mode() : std::nullopt) {
    for (const Layout layout : {transposed, strided}) inquiry.judge(other_mode->with(&Probe::layout, layout));
  }
  if (const auto stated = inquiry.stated_path()) inquiry.judge(stated->with(&Probe::layout, transposed));
}

}  // namespace

const Gate lay_01 = {
    .id = "LAY-01",
    .title = "layouts",
    .in_paper = false,
    .tolerance_free = false,
    .contract = "is right on transposed, strided, broadcast and unaligned views",
    .method = "The inputs keep their values and shapes, and change their strides and offsets. Gaps hold other values.",
    .run = run,
    .lowest = Level::drop_in,
};

}  // namespace warpvet::verify::gates
