#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) {
  if (!inquiry.needs_gpu()) return;
  const Probe probe = inquiry.stated().value_or(inquiry.base()).with(Values{Pattern::native});
  if (inquiry.peek(probe).seen.kernels.empty()) return inquiry.skip("no compiled kernel of its own was seen");
  inquiry.observe(probe);
}

}  // namespace

const Gate res_02 = {
    .id = "RES-02",
    .title = "resources",
    .in_paper = true,
    .tolerance_free = true,
    .contract =
        "fits the target: 255 registers, its shared memory, and 512 columns of tensor memory, with a legal life cycle",
    .method =
        "The figures are read from each compiled kernel that is launched at the stated size. Configurations that an "
        "autotuner would drop do not count. The simulator follows each allocation of tensor memory.",
    .run = run,
};

}  // namespace warpvet::verify::gates
