#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) {
  const Probe probe = inquiry.base().under(scenario::repeats);
  const Outcome& first = inquiry.observe(probe);
  if (first.has(Kind::drift)) return;
  if (inquiry.observe(probe.with(Values{Pattern::native})).has(Kind::drift)) return;
  if (!first.seen.float_atomics) return;
  // Small inputs may use so few blocks that their order never changes.
  std::vector<Probe> larger = inquiry.long_sums();
  if (const auto stated = inquiry.stated_path()) larger.push_back(*stated);
  for (const Probe& large : larger) {
    if (inquiry.observe(large.under(scenario::repeats)).has(Kind::drift)) return;
  }
}

}  // namespace

const Gate ord_02 = {
    .id = "ORD-02",
    .title = "repeatability",
    .in_paper = true,
    .tolerance_free = true,
    .contract =
        "gives the same bytes in five runs, and returns no buffer that an input or an earlier result shares, unless "
        "the reference does",
    .method =
        "The same input is run five times, or twenty if the compiled kernel has float atomics. PyTorch's own kernels "
        "are put in their deterministic mode. The simulator takes another schedule each time. Shared buffers are "
        "looked for on every probe.",
    .run = run,
};

}  // namespace warpvet::verify::gates
