#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) {
  const Probe& base = inquiry.base();
  inquiry.observe(base);
  inquiry.observe(base.with(&Probe::train, !base.train));
}

}  // namespace

const Gate mem_03 = {
    .id = "MEM-03",
    .title = "inputs kept",
    .in_paper = false,
    .tolerance_free = true,
    .contract = "leaves inputs and weights unchanged, unless the reference changes them",
    .method = "Every input and matched weight is fingerprinted before and after every call.",
    .run = run,
};

}  // namespace warpvet::verify::gates
