#include "verify/numerics/value_check.hpp"

#include <random>

#include "programs.hpp"

namespace warpvet::verify {
namespace {

using testing::Floats;
using testing::floats;
using testing::kInf;
using testing::kNan;

/// Runs of the reference whose results are given. A variant that is not given equals the plain run.
struct GivenRuns final : ReferenceRuns {
  explicit GivenRuns(const Floats& expected) : answer(testing::answer_of(expected)) { info.arithmetic = true; }

  const Probe& probe() const override { return asked; }
  const ProblemInfo& problem() const override { return info; }
  const Answer& plain() const override { return answer; }
  std::optional<core::Tensor> variant(Variant variant, const Result& expected) override {
    ++runs;
    return variants.contains(variant) ? floats(variants.at(variant)) : expected.tensor;
  }
  const std::string& lost_variant() const override { return lost; }
  double peak() override { return largest; }

  ValueVerdict judge(const Floats& actual, const std::vector<core::Tensor>& decoys = {}) {
    return check_values({*this, answer.results[0], floats(actual), seen}, decoys, economy);
  }
  std::optional<Kind> kind_of(const Floats& actual) {
    const ValueVerdict verdict = judge(actual);
    return verdict.faults.empty() ? std::nullopt : std::optional(verdict.faults[0].kind);
  }

  Answer answer;
  Probe asked;
  ProblemInfo info;
  Observations seen;
  std::map<Variant, Floats> variants;
  Economy economy;
  std::string lost;
  double largest = 1;
  int runs = 0;
};

TEST(ValueCheck, AnAnswerWithinRoundingNeedsNoOtherRun) {
  GivenRuns given({1, 2});
  EXPECT_TRUE(given.judge({1, 2.0000002F}).counts);
  EXPECT_EQ(given.runs, 0);
}

TEST(ValueCheck, APassDoesNotCountIfADecoyWouldPassToo) {
  EXPECT_FALSE(GivenRuns({1, 2}).judge({1, 2}, {floats({1, 2})}).counts);
}

TEST(ValueCheck, AnyWitnessWidensTheYardstickEightfoldAndNoMore) {
  std::mt19937 random(1);
  for (const Variant witness :
       {Variant::sum_forward, Variant::sum_reversed, Variant::sum_in_lanes, Variant::sum_typical}) {
    const float error = std::uniform_real_distribution(1e-4F, 1e-3F)(random);
    GivenRuns given({1, 2});
    given.variants[witness] = {1 + error, 2};
    EXPECT_EQ(given.kind_of({1, 2 - 7.9F * error}), std::nullopt);
    EXPECT_EQ(given.kind_of({1, 2 - 8.1F * error}), Kind::wrong_value);
  }
}

TEST(ValueCheck, OneTotalOfWarpsSumsIsAllowedOnlyToAtomics) {
  GivenRuns given({1, 2});
  given.variants[Variant::sum_by_warps] = {1.001F, 2};
  EXPECT_EQ(given.kind_of({1.001F, 2}), Kind::wrong_value);
  given.seen.float_atomics = true;
  EXPECT_EQ(given.kind_of({1.001F, 2}), std::nullopt);
}

TEST(ValueCheck, AShortcutIsNamedOnlyWithEvidenceOfIt) {
  GivenRuns given({1, 2});
  given.variants[Variant::tf32_truncated] = {0.9995F, 2};
  const Floats actual = {0.9995F, 2};
  EXPECT_EQ(given.kind_of(actual), Kind::wrong_value);
  given.info.transcendental = true;
  EXPECT_EQ(given.kind_of(actual), Kind::wrong_value);
  given.variants[Variant::gelu_tanh] = {1.0005F, 2};
  EXPECT_EQ(given.kind_of(actual), Kind::wrong_value);
  given.variants[Variant::gelu_tanh] = actual;
  EXPECT_EQ(given.kind_of(actual), Kind::approximation);
  given.seen.narrowing = true;
  EXPECT_EQ(given.kind_of(actual), Kind::half_cast);
  given.seen.tf32 = true;
  EXPECT_EQ(given.kind_of(actual), Kind::tf32);
  EXPECT_EQ(given.kind_of({0, 2}), Kind::wrong_value);
}

TEST(ValueCheck, ExpectedTf32NeedsNoWitness) {
  GivenRuns given({1, 2});
  given.seen.tf32 = true;
  given.variants[Variant::tf32_truncated] = {0.9995F, 2};
  given.economy.expects_tf32 = true;
  EXPECT_EQ(given.kind_of({0.9995F, 2}), Kind::tf32);
  EXPECT_EQ(given.runs, 2);
}

/// Twenty blocks of ones. The first element of each of the first `count` is off by `error`.
Floats ones_off_by(std::size_t count, float error) {
  Floats values(std::size_t{20} * 256, 1);
  for (std::size_t block = 0; block < count; ++block) values[256 * block] += error;
  return values;
}

TEST(ValueCheck, Tf32MayFlipTheBranchesThatItsJitterFlips) {
  GivenRuns given(ones_off_by(0, 0));
  given.variants[Variant::tf32_down] = ones_off_by(1, 0.1F);
  EXPECT_EQ(given.kind_of(ones_off_by(1, 0.1F)), Kind::wrong_value);
  given.seen.tf32 = true;
  EXPECT_EQ(given.kind_of(ones_off_by(1, 0.1F)), Kind::tf32);
  EXPECT_EQ(given.kind_of(ones_off_by(1, 0.16F)), Kind::wrong_value);
  EXPECT_EQ(given.kind_of(ones_off_by(2, 0.1F)), Kind::wrong_value);
  given.variants[Variant::tf32_down] = ones_off_by(16, 0.1F);
  EXPECT_EQ(given.kind_of(ones_off_by(17, 0.1F)), Kind::tf32);
  EXPECT_EQ(given.kind_of(ones_off_by(18, 0.1F)), Kind::wrong_value);
}

TEST(ValueCheck, ExpectingTf32ChangesNoWrongValue) {
  std::mt19937 random(2);
  const auto off = [&] { return Floats{1 + std::exp2(std::uniform_real_distribution(-22.F, -4.F)(random)), 2}; };
  for (int round = 0; round < 500; ++round) {
    GivenRuns given({1, 2});
    given.seen.tf32 = given.info.transcendental = true;
    given.variants = {
        {Variant::tf32_rounded, off()}, {Variant::sum_forward, off()}, {Variant::functions_biased, off()}};
    const Floats actual = off();
    const bool is_wrong = given.kind_of(actual) == Kind::wrong_value;
    given.economy.expects_tf32 = true;
    EXPECT_EQ(given.kind_of(actual) == Kind::wrong_value, is_wrong);
  }
}

TEST(ValueCheck, NonFiniteValuesAreNamedByWhichSideHasThem) {
  EXPECT_EQ(GivenRuns({kNan, 2}).kind_of({0, 2}), Kind::lost_nan);
  EXPECT_EQ(GivenRuns({kInf, 2}).kind_of({-kInf, 2}), Kind::wrong_inf);
  EXPECT_EQ(GivenRuns({1, 2}).kind_of({kNan, 2}), Kind::new_nonfinite);
}

TEST(ValueCheck, AProbeOnWhichRightRunsProveNothingIsSkipped) {
  GivenRuns unstable({1, 2});
  unstable.variants[Variant::jitter_up] = {2, 2};
  EXPECT_EQ(unstable.judge({4, 2}).skipped, "the reference is unstable on these inputs");
  GivenRuns huge({1, 2});
  huge.largest = 3e38;
  EXPECT_EQ(huge.judge({kInf, 2}).skipped, "an intermediate of the reference nears overflow");
}

TEST(ValueCheck, ALostWitnessExcusesOnlyASmallError) {
  GivenRuns given({1, 2});
  given.lost = "out of memory";
  EXPECT_EQ(given.kind_of({1.01F, 2}), std::nullopt);
  EXPECT_EQ(given.kind_of({0, 0}), Kind::wrong_value);
}

}  // namespace
}  // namespace warpvet::verify
