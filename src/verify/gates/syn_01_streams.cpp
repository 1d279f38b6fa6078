#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

/// Each of these builds a new model, so they are spared a kernel that stays on the caller's stream or fails anyway.
void deliver_new_weights(Inquiry& inquiry, const Probe& probe) {
  using namespace scenario;
  if (inquiry.is_over() || inquiry.shapes().footprint(probe.sizes).weights == 0) return;
  if (!inquiry.covers(probe.under(late_load))) return;
  const Outcome& late = inquiry.observe(probe.under(late_input));
  if (!late.sound() || !late.seen.may_use_other_streams || !inquiry.observe(probe.under(late_default)).sound()) return;
  if (inquiry.observe(probe.under(late_load)).sound()) inquiry.observe(probe.under(late_default_after_load));
}

/// The scenarios that hold a stream back name this gate, so they are asked of the base after these probes.
void run(Inquiry& inquiry) {
  using namespace scenario;
  if (!inquiry.needs_gpu()) return;
  if (const auto in_eval = inquiry.eval_kernels()) {
    for (const std::string_view name : {late_input, late_output, late_default}) inquiry.observe(in_eval->under(name));
    deliver_new_weights(inquiry, *in_eval);
  }
  deliver_new_weights(inquiry, inquiry.base());
  if (!inquiry.problem().device.is_simulated()) return;
  // Races show on any probe. These have idle threads, and other orders of blocks, warps and copies.
  inquiry.observe(inquiry.ragged());
  if (inquiry.peek(inquiry.base()).answered) inquiry.observe(inquiry.base().under(repeats));
}

}  // namespace

const Gate syn_01 = {
    .id = "SYN-01",
    .title = "streams",
    .in_paper = false,
    .tolerance_free = true,
    .contract =
        "has no race or deadlock, orders its work on the caller's stream, and leaves none running when it returns",
    .method =
        "The call is made on a side stream that delivers the inputs late. Then every other stream and thread is "
        "delayed, and the output must already be final on the caller's stream. Each stream that reads "
        "another's tensor is delayed while freed memory is reused. Last, the call is made on a side stream with the "
        "default one held back. A kernel that may use other streams gets the first and last again, with new weights. "
        "On a GPU a deadlock shows as a hang, and races "
        "inside a kernel are not looked for. The simulator checks every access for races on every probe, and tries "
        "five schedules.",
    .run = run,
};

}  // namespace warpvet::verify::gates
