#include "verify/numerics/witnesses.hpp"

#include <array>

namespace warpvet::verify {
namespace {

struct Witness {
  Variant variant;
  bool (*applies)(const Comparison&);
  double weight;  ///< Its error counts so many times, unless the result is exact.
};

// Jitter moves values by 16 roundings, to flip every branch that a right kernel could, and stands for three.
// Fed a half type, it runs in fp32 as a kernel does inside, so it moves an input far less than its own rounding.
constexpr double kJitterWeight = 3.0 / 16;
// This moves intermediates by four roundings of the half type, and stands for one.
constexpr double kHalfJitterWeight = 1.0 / 4;

/// A reference that only chooses and moves elements has one right answer for an index.
bool rounds(const Comparison& one) { return !one.is_exact() || one.runs.problem().arithmetic; }

bool rounds_to_half(const Comparison& one) { return rounds(one) && core::is_half(one.working); }

/// The terms of a product are exact on the patterns that are made to show a poor total.
bool terms_may_round(const Comparison& one) {
  using enum Pattern;
  const Pattern pattern = one.probe.values.pattern;
  return rounds_to_half(one) && one.runs.problem().products &&
         (pattern == native || pattern == normal || pattern == uniform || pattern == uneven);
}

/// A choice that follows a rounding to a half type may go either way. It shows in an index, or in a gradient.
bool chooses_in_half(const Comparison& one) {
  return rounds_to_half(one) && !one.steps && (one.is_exact() || one.expected.label.starts_with("grad"));
}

bool quantises(const Comparison& one) { return rounds(one) && one.runs.problem().quantises; }
bool quantises_in_half(const Comparison& one) { return quantises(one) && one.is_exact() && rounds_to_half(one); }

bool multiplies_in_fp8(const Comparison& one) { return one.seen.fp8_products && one.runs.problem().products; }
bool quantises_fp8_products(const Comparison& one) { return quantises(one) && multiplies_in_fp8(one); }

bool adds_with_atomics(const Comparison& one) { return rounds(one) && one.seen.float_atomics; }

bool sorts(const Comparison& one) { return one.runs.problem().sorts; }

// The order changes no verdict. Those that most often settle it come first, since each costs a run.
constexpr auto kWitnesses = std::to_array<Witness>({
    {Variant::steps_up, quantises, kJitterWeight},
    {Variant::steps_down, quantises, kJitterWeight},
    {Variant::half_steps_up, quantises_in_half, 1},
    {Variant::half_steps_down, quantises_in_half, 1},
    {Variant::fp8_totals, multiplies_in_fp8, 1},
    {Variant::coarse_steps_up, quantises_fp8_products, kJitterWeight},
    {Variant::coarse_steps_down, quantises_fp8_products, kJitterWeight},
    {Variant::rounded_operands, rounds_to_half, 1},
    {Variant::jitter_up, rounds, kJitterWeight},
    {Variant::jitter_down, rounds, kJitterWeight},
    {Variant::sum_forward, rounds, 1},
    {Variant::sum_reversed, rounds, 1},
    {Variant::sum_in_lanes, rounds, 1},
    {Variant::sum_typical, rounds, 1},
    {Variant::sum_by_warps, adds_with_atomics, 1},
    {Variant::jitter_again, rounds, kJitterWeight},
    {Variant::jitter_once_more, rounds, kJitterWeight},
    {Variant::jitter_fourth, rounds, kJitterWeight},
    {Variant::jitter_fifth, rounds, kJitterWeight},
    {Variant::half_jitter_up, chooses_in_half, kHalfJitterWeight},
    {Variant::half_jitter_down, chooses_in_half, kHalfJitterWeight},
    {Variant::half_jitter_again_up, chooses_in_half, kHalfJitterWeight},
    {Variant::half_jitter_again_down, chooses_in_half, kHalfJitterWeight},
    {Variant::half_jitter_last_up, chooses_in_half, kHalfJitterWeight},
    {Variant::half_jitter_last_down, chooses_in_half, kHalfJitterWeight},
    {Variant::rounded_terms, terms_may_round, 1},
    {Variant::ties_first, sorts, 1},
    {Variant::ties_last, sorts, 1},
    {Variant::ties_shuffled, sorts, 1},
});

bool admit_if_it_applies(Comparison& comparison, const Witness& witness) {
  if (!witness.applies(comparison)) return false;
  comparison.admit(witness.variant, comparison.is_exact() ? comparison.exact_weight() : witness.weight);
  return true;
}

}  // namespace

bool passes_beside_witnesses(Comparison& comparison) {
  return std::ranges::any_of(kWitnesses, [&](const Witness& witness) {
    return admit_if_it_applies(comparison, witness) && comparison.passes();
  });
}

void admit_all_witnesses(Comparison& comparison) {
  for (const Witness& witness : kWitnesses) admit_if_it_applies(comparison, witness);
}

}  // namespace warpvet::verify
