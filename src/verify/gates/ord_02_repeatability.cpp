#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

bool find_drift(Inquiry& inquiry, std::string_view repeats) {
  const Probe probe = inquiry.base().under(repeats);
  const Outcome& first = inquiry.observe(probe);
  if (first.has(Kind::drift) || inquiry.observe(probe.with(Values{Pattern::native})).has(Kind::drift)) return true;
  if (!first.seen.float_atomics) return false;
  // Small inputs may use so few blocks that their order never changes.
  std::vector<Probe> larger = inquiry.long_sums();
  if (const auto stated = inquiry.stated_path()) larger.push_back(*stated);
  return std::ranges::any_of(larger,
                             [&](const Probe& one) { return inquiry.observe(one.under(repeats)).has(Kind::drift); });
}

void run(Inquiry& inquiry) {
  if (!find_drift(inquiry, scenario::repeats) && inquiry.backward()) find_drift(inquiry, scenario::repeats_backward);
}

}  // namespace

const Gate ord_02 = {
    .id = "ORD-02",
    .title = "repeatability",
    .in_paper = true,
    .tolerance_free = true,
    .contract =
        "gives the same bytes in five runs, gradients included, and returns no buffer that an input or an earlier "
        "result shares, unless the reference does",
    .method =
        "The same input is run five times, or twenty if the compiled kernel has float atomics. PyTorch's own kernels "
        "are put in their deterministic mode. The simulator takes another schedule each time. Shared buffers are "
        "looked for on every probe.",
    .run = run,
};

}  // namespace warpvet::verify::gates
