#include "verify/gate.hpp"
#include "verify/inquiry.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) {
  if (!inquiry.needs_gpu()) return;
  inquiry.observe(inquiry.base().with(Scenario::late_input));
  inquiry.observe(inquiry.base().with(Scenario::late_output));
}

}  // namespace

const Gate syn_01 = {
    .id = "SYN-01",
    .title = "streams",
    .in_paper = false,
    .tolerance_free = true,
    .contract = "orders its work on the caller's stream, and leaves none running when it returns",
    .method =
        "The call is made on a side stream that delivers the inputs late. Then every other stream and thread is "
        "delayed, and the output must already be final on the caller's stream. A deadlock shows as a hang. Races "
        "inside a kernel are not looked for.",
    .run = run,
};

}  // namespace warpvet::verify::gates
