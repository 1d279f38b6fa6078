#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void probe_total(Inquiry& inquiry, const Probe& probe) {
  const Probe half = probe.with(&Probe::dtype, core::DType::f16);
  // A kernel that is wrong on any fp16 input says nothing about its total. PRC-01 has that.
  if (!inquiry.covers(half) || !inquiry.peek(half).sound()) return;
  for (const int axis : {-1, 0, 1}) inquiry.judge_with(half, {Pattern::half_total, 0x1p-9, 2048, axis, 0});
}

void run(Inquiry& inquiry) {
  const Probe& base = inquiry.base();
  const Probe single = inquiry.problem().has_only(core::DType::f32) ? base : base.with(&Probe::dtype, core::DType::f32);
  inquiry.observe(single);
  // Past the ends of fp16's range, a cast is a gross error.
  if (inquiry.covers(single) && inquiry.peek(single).seen.narrowing) {
    for (const double scale : {1e6, 1e-6}) inquiry.judge(single.with(Values{.scale = scale}));
  }
  if (inquiry.shapes().footprint(base.sizes).reduction < 2) return;
  probe_total(inquiry, base);
  for (const Probe& probe : inquiry.long_sums()) probe_total(inquiry, probe);
}

}  // namespace

const Gate prc_02 = {
    .id = "PRC-02",
    .title = "hidden precision",
    .in_paper = true,
    .tolerance_free = false,
    .contract = "keeps an fp32 total when fed fp16, and hides no half-precision cast when fed fp32",
    .method =
        "An fp16 total is shown by 2048, thousands of 2^-9, then -2048. An error in fp32 is called tf32 or half-cast "
        "only if the compiled kernel or a library call shows one.",
    .run = run,
};

}  // namespace warpvet::verify::gates
