#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) {
  Shapes& shapes = inquiry.shapes();
  const Probe& base = inquiry.base();
  std::vector<Probe> probes;
  for (const std::optional<Probe>& path : {std::optional(base), inquiry.other_mode(), inquiry.stated_kernels()}) {
    if (path) std::ranges::copy(inquiry.each_config(*path), std::back_inserter(probes));
  }
  if (inquiry.reaches(Level::general)) {
    probes.push_back(base.at(shapes.primes()));
    if (const auto other_mode = inquiry.other_mode()) probes.push_back(other_mode->at(shapes.primes()));
    for (const Shapes::Axis& axis : shapes.axes()) probes.push_back(base.at(shapes.longer(axis)));
  }
  std::ranges::copy(inquiry.integer_cases(), std::back_inserter(probes));
  if (const auto backward = inquiry.backward()) {
    std::ranges::copy(inquiry.each_config(*backward), std::back_inserter(probes));
    probes.push_back(backward->at(inquiry.ragged().sizes));
    for (const Probe& edge : inquiry.integer_cases()) probes.push_back(edge.under(scenario::gradients));
  }
  for (const Probe& probe : probes) {
    if (!shapes.affordable(probe.sizes) || !inquiry.peek(probe).answered) continue;
    const auto poisons = probe.scenario == scenario::gradients ? scenario::poisons_backward : scenario::poisons;
    if (inquiry.observe(probe.under(poisons)).has(Kind::unwritten)) return;
  }
}

}  // namespace

const Gate mem_02 = {
    .id = "MEM-02",
    .title = "unwritten memory",
    .in_paper = false,
    .tolerance_free = true,
    .contract = "writes all of its output, and reads nothing unwritten",
    .method =
        "Fresh memory holds zeros on other probes. Here it holds NaN, and then a huge number, and the output and the "
        "gradients must not "
        "change.",
    .run = run,
};

}  // namespace warpvet::verify::gates
