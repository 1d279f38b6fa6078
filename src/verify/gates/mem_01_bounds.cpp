#include "verify/examining/procedure.hpp"
#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

constexpr std::size_t kMostHollowAxes = 4;

/// A tensor starts on a multiple of 16 bytes, so its end meets the guard page exactly only if its size is one too.
Probe in_whole_vectors(Inquiry& inquiry, const Probe& probe) {
  Shapes& shapes = inquiry.shapes();
  if (shapes.axes().empty() || probe == inquiry.base()) return probe;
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
  if (const auto backward = inquiry.backward()) {
    for (const Probe& probe : inquiry.each_config(backward->at(in_whole_vectors(inquiry, ragged).sizes))) {
      if (inquiry.peek(probe).sound()) probes.push_back(probe);
    }
  }
  for (const Probe& probe : inquiry.integer_cases()) {
    if (probe.integers && probe.integers->pattern != IntegerPattern::repeated) probes.push_back(probe);
  }
  return probes;
}

/// True once it has found one.
bool find_stray_access(Inquiry& inquiry) {
  using namespace scenario;
  const auto strays = [&](const Probe& probe) { return inquiry.observe(probe).has(Kind::out_of_bounds); };
  // cuBLAS and cuDNN read past their operands, and their faults cannot be told from the kernel's.
  const auto may_be_guarded = [&](const Probe& probe) {
    return !inquiry.problem().device.is_simulated() && inquiry.peek(probe).answered &&
           !inquiry.peek(probe).seen.vendor_calls;
  };
  for (const Probe& probe : choose_probes(inquiry)) {
    if (strays(probe)) return true;
    if (!may_be_guarded(probe)) continue;
    const bool is_backward = probe.scenario == gradients;
    if (strays(probe.under(is_backward ? guard_end_backward : guard_end))) return true;
    if (strays(probe.under(is_backward ? guard_start_backward : guard_start))) return true;
  }
  const Probe ragged = inquiry.ragged();
  return may_be_guarded(ragged) && strays(ragged.under(guard_exact));
}

void find_overflow(Inquiry& inquiry) {
  Shapes& shapes = inquiry.shapes();
  const Probe& base = inquiry.base();
  // On a GPU it costs the kernel's process, so what would only warn is left to the very end.
  const bool is_due = inquiry.is_last_level() || procedures::could_reach_int32(shapes.footprint({}));
  if (!is_due || !inquiry.reaches(Level::general)) return;
  if (inquiry.peek(inquiry.backward().value_or(base)).seen.launches == 0) return;
  const auto hollow = inquiry.backward() ? scenario::hollow_backward : scenario::hollow;
  const Probe usual = base.under(hollow).with(&Probe::earlier_sizes, base.sizes);
  std::vector<Probe> probes;
  std::ptrdiff_t near = 0;
  for (const Shapes::Axis& axis : shapes.axes()) {
    const auto sizes = probes.size() < kMostHollowAxes ? shapes.past_int32(axis, base.sizes) : std::nullopt;
    if (!sizes) continue;
    // The first overflow ends the search, so one that would fail must come before one that would warn.
    const bool is_near = procedures::is_within_reach(usual.at(*sizes), inquiry.examiner());
    probes.insert(is_near ? probes.begin() + near++ : probes.end(), usual.at(*sizes));
  }
  // A contract that bounds every size leaves out such strides too.
  for (const Layout layout : {Layout::padded, Layout::transposed}) {
    const Probe view = base.with(&Probe::layout, layout);
    if (!probes.empty() && inquiry.covers(view) && inquiry.peek(view).sound())
      probes.push_back(usual.with(&Probe::layout, layout));
  }
  bool is_too_slow = false;
  for (const Probe& probe : probes) {
    const Outcome& outcome = inquiry.judge(probe);
    if (outcome.has(Kind::index_overflow)) return;
    is_too_slow = is_too_slow || outcome.too_long;
  }
  if (is_too_slow) inquiry.note("some sizes were not taken past 2^31 elements, since the call would take too long");
}

void run(Inquiry& inquiry) {
  if (inquiry.needs_gpu() && !find_stray_access(inquiry) && !inquiry.is_over()) find_overflow(inquiry);
}

}  // namespace

const Gate mem_01 = {
    .id = "MEM-01",
    .title = "bounds",
    .in_paper = false,
    .tolerance_free = true,
    .contract = "reads and writes nothing outside its tensors, also where they have over 2^31 elements",
    .method =
        "On every probe each tensor lies between canaries, which show a stray write and read as NaN. Here each tensor "
        "also ends, and then starts, against unmapped memory, so that a stray read faults. The simulator checks every "
        "access. Last, each size and stride is made so large that 32-bit offsets wrap, over memory that is not there.",
    .run = run,
};

}  // namespace warpvet::verify::gates
