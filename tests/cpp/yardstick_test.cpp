#include "verify/numerics/yardstick.hpp"

#include "support.hpp"

namespace warpvet::verify {
namespace {

using core::Mismatch;
using testing::floats;
using testing::kInf;
using testing::kNan;

int mismatch(float actual, float truth, const core::Tensor* alternate = nullptr) {
  const core::Difference all = merged(compare(floats({actual}), floats({truth}), {.alternates = {alternate}}));
  return has_mismatch(all) ? static_cast<int>(std::ranges::max_element(all.first) - all.first) : -1;
}

TEST(Compare, NamesEachKindOfNonFiniteMismatch) {
  EXPECT_EQ(mismatch(kNan, kNan), -1);
  EXPECT_EQ(mismatch(-kInf, -kInf), -1);
  EXPECT_EQ(mismatch(0, kNan), static_cast<int>(Mismatch::lost_nan));
  EXPECT_EQ(mismatch(3e38, kInf), static_cast<int>(Mismatch::wrong_inf));
  EXPECT_EQ(mismatch(-kInf, kInf), static_cast<int>(Mismatch::wrong_inf));
  EXPECT_EQ(mismatch(kNan, 1), static_cast<int>(Mismatch::new_nonfinite));
  EXPECT_EQ(mismatch(kNan, kInf), static_cast<int>(Mismatch::swapped));
}

TEST(Compare, AnElementMayMatchEitherReference) {
  const core::Tensor finite = floats({2});
  EXPECT_EQ(mismatch(2, kNan, &finite), -1);
  EXPECT_EQ(merged(compare(floats({5}), floats({kNan}), {.alternates = {&finite}})).error, 3);
}

TEST(Compare, LargeIntegersThatRoundAlikeStillDiffer) {
  const auto wide = [](std::int64_t value) { return testing::tensor_of<std::int64_t>(core::DType::i64, {value}); };
  EXPECT_GT(merged(compare(wide((1LL << 60) + 1), wide(1LL << 60))).error, 0);
}

TEST(Compare, AllCloseIsPyTorchs) {
  EXPECT_TRUE(all_close(floats({101, kInf}), floats({100, kInf}), 1e-2));
  EXPECT_FALSE(all_close(floats({101.1}), floats({100}), 1e-2));
  EXPECT_FALSE(all_close(floats({kNan}), floats({kNan}), 1e-2));
}

TEST(Yardstick, ALargeBlockDoesNotHideASmallOne) {
  std::vector<float> truth(512, 1);
  std::fill_n(truth.begin(), 256, 1000);
  const auto errors_with = [&](std::size_t index) {
    std::vector<float> actual = truth;
    actual[index] += 1e-3;
    return compare(floats(actual), floats(truth));
  };
  const Yardstick yardstick(errors_with(0), 0x1p-22, 0);
  EXPECT_FALSE(yardstick.rejects(errors_with(0)));
  EXPECT_TRUE(yardstick.rejects(errors_with(300)));
}

TEST(Yardstick, AWitnessRaisesItAndAWildOneMakesTheProbeVoid) {
  const auto errors = [](float actual) { return compare(floats({actual}), floats({1})); };
  Yardstick yardstick(errors(1), 0x1p-22, 0);
  yardstick.admit(errors(1 + 0x1p-10));
  EXPECT_EQ(yardstick.measure(errors(1 + 0x1p-7)).multiple, 8);
  EXPECT_TRUE(yardstick.rejects(errors(1.01)));
  EXPECT_TRUE(yardstick.rejects_zeros());

  yardstick.admit(errors(1.5));
  EXPECT_FALSE(yardstick.rejects_zeros());
  EXPECT_TRUE(yardstick.too_unstable_for(errors(3)));
  EXPECT_FALSE(yardstick.too_unstable_for(errors(100)));
}

TEST(Yardstick, IsBlindOnlyInBlocksWhereAWitnessIsNotFinite) {
  const std::vector<float> truth(512, 1);
  const auto errors_with = [&](std::size_t index, float value) {
    std::vector<float> actual = truth;
    actual[index] = value;
    return compare(floats(actual), floats(truth));
  };
  Yardstick yardstick(errors_with(0, 1), 0x1p-22, 0);
  EXPECT_FALSE(yardstick.is_blind_to(errors_with(1, 1.01)));
  yardstick.admit(errors_with(0, kNan));
  EXPECT_TRUE(yardstick.is_blind_to(errors_with(1, 1.01)));
  EXPECT_FALSE(yardstick.is_blind_to(errors_with(300, 1.01)));
}

}  // namespace
}  // namespace warpvet::verify
