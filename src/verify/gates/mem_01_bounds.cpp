#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

/// A tensor starts on a multiple of 16 bytes, so its end meets the guard page exactly only if its size is one too.
Probe in_whole_vectors(Inquiry& inquiry, const Probe& probe) {
  Shapes& shapes = inquiry.shapes();
  if (shapes.axes().empty()) return probe;
  const Shapes::Axis& first = shapes.axes().front();
  const Sizes sizes =
      Shapes::set(probe.sizes, first, Shapes::round_up(first, Shapes::get(probe.sizes, first) / 8 * 8 + 4));
  return shapes.footprint(sizes).valid && inquiry.peek(probe.at(sizes)).sound() ? probe.at(sizes) : probe;
}

std::vector<Probe> choose_probes(Inquiry& inquiry) {
  const Probe ragged = inquiry.ragged();
  std::vector<Probe> probes = {inquiry.base()};
  if (inquiry.reaches(Level::general)) {
    probes.insert(probes.end(), {in_whole_vectors(inquiry, ragged), inquiry.base().at(inquiry.shapes().smallest())});
  } else if (const auto stated = inquiry.stated_path()) {
    // The quick sizes may fill every tile where the stated ones do not.
    probes.push_back(stated->with(Values{Pattern::native}));
  }
  const auto more = std::back_inserter(probes);
  std::ranges::copy(inquiry.other_configs(ragged), more);
  if (const auto other = inquiry.other_mode()) std::ranges::copy(inquiry.each_config(other->at(ragged.sizes)), more);
  if (const auto stated = inquiry.stated_kernels()) std::ranges::copy(inquiry.each_config(*stated), more);
  return probes;
}

void run(Inquiry& inquiry) {
  if (!inquiry.needs_gpu()) return;
  for (const Probe& probe : choose_probes(inquiry)) {
    if (inquiry.problem().device.is_simulated()) {
      if (inquiry.observe(probe).has(Kind::out_of_bounds)) return;
      continue;
    }
    for (const std::string_view guard : {scenario::guard_end, scenario::guard_start}) {
      if (inquiry.observe(probe).has(Kind::out_of_bounds)) return;
      // cuBLAS and cuDNN read past their operands, and their faults cannot be told from the kernel's.
      const Outcome& roomy = inquiry.peek(probe);
      if (roomy.answered && !roomy.seen.vendor_calls && inquiry.observe(probe.under(guard)).has(Kind::out_of_bounds))
        return;
    }
  }
}

}  // namespace

const Gate mem_01 = {
    .id = "MEM-01",
    .title = "bounds",
    .in_paper = false,
    .tolerance_free = true,
    .contract = "reads and writes nothing outside its tensors",
    .method =
        "On every probe each tensor lies between canaries, which show a stray write and read as NaN. Here each tensor "
        "also ends, and then starts, against unmapped memory, so that a stray read faults. The simulator checks every "
        "access.",
    .run = run,
};

}  // namespace warpvet::verify::gates
