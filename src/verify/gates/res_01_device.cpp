#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

void run(Inquiry& inquiry) { inquiry.observe(inquiry.base()); }

}  // namespace

const Gate res_01 = {
    .id = "RES-01",
    .title = "device",
    .in_paper = true,
    .tolerance_free = true,
    .contract = "returns its result on the input's device",
    .method = "The device of every result is read on every probe.",
    .run = run,
};

}  // namespace warpvet::verify::gates
