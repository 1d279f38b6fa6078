#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) {
  using enum core::DType;
  for (const core::DType dtype : {f16, bf16, f32}) {
    if (dtype == f32 && inquiry.problem().has_only(f32)) continue;
    const Probe probe = inquiry.base().with(&Probe::dtype, dtype);
    if (!inquiry.judge(probe).answered) continue;
    inquiry.judge(probe.with(Values{Pattern::uniform}));
    if (const auto other_mode = inquiry.other_mode()) inquiry.judge(other_mode->with(&Probe::dtype, dtype));
  }
}

}  // namespace

const Gate prc_01 = {
    .id = "PRC-01",
    .title = "dtypes",
    .in_paper = true,
    .tolerance_free = false,
    .contract = "is right in fp32, fp16 and bf16, with the reference's output dtype",
    .method =
        "Inputs and weights are rounded to each type, and the truth is computed from the rounded values. The reference "
        "in that type, with the operands of its products rounded, sets the allowance.",
    .run = run,
};

}  // namespace warpvet::verify::gates
