#include "verify/gates/inquiry.hpp"
#include "verify/model/gate.hpp"

namespace warpvet::verify::gates {
namespace {

constexpr int kMostDraws = 8;

void run(Inquiry& inquiry) {
  const Probe& base = inquiry.base();
  const Probe ragged = inquiry.ragged();
  const std::optional<Probe> in_eval = inquiry.eval_kernels();
  for (int draw = 0; draw < std::min(inquiry.problem().draws, kMostDraws); ++draw) {
    // Convolution algorithms differ in whether padding meets a weight.
    if (std::ranges::count(inquiry.problem().filter_draws, draw) > 0) continue;
    for (const Special value : {Special::nan, Special::plus_inf, Special::minus_inf}) {
      for (const Place place : {Place::first, Place::random}) {
        inquiry.judge(base.with(&Probe::plant, Plant{draw, value, place}));
      }
      for (const Place place : {Place::last, Place::tail}) {
        inquiry.judge(ragged.with(&Probe::plant, Plant{draw, value, place}));
      }
      if (in_eval) inquiry.judge(in_eval->with(&Probe::plant, Plant{draw, value, Place::random}));
    }
    if (const auto stated = inquiry.stated_path()) {
      inquiry.judge(stated->with(&Probe::plant, Plant{draw, Special::nan, Place::random}));
    }
  }
  for (const Values& values : {Values{Pattern::constant}, Values{.scale = 50}, Values{.scale = 1e6}}) {
    inquiry.observe(base.with(values));
  }
}

}  // namespace

const Gate exc_01 = {
    .id = "EXC-01",
    .title = "NaN and Inf",
    .in_paper = true,
    .tolerance_free = true,
    .contract = "has NaN, +Inf and -Inf where the reference has them, and makes none where the reference makes none",
    .method =
        "One such value is planted in each input, at first, last, tail-block and random places, and in eval mode too "
        "if that has kernels of its own. An element may match "
        "the reference in its own precision or in fp64, and may be finite if it does not depend on the planted value.",
    .run = run,
};

}  // namespace warpvet::verify::gates
