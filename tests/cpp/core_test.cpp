#include <numeric>

#include "core/error.hpp"
#include "core/jobs.hpp"
#include "core/text.hpp"
#include "support.hpp"

namespace warpvet::core {
namespace {

using testing::floats;

std::vector<float> fill(Pattern pattern, std::int64_t count, double scale = 1, double offset = 0) {
  std::vector<float> values(count);
  run(FillJob{values.data(), count, count, 1, 7, pattern, scale, offset}, nullptr);
  return values;
}

std::uint64_t fingerprint(const std::vector<float>& values, Likeness likeness) {
  std::uint64_t sum = 0;
  run(FingerprintJob{{values.data(), DType::f32}, std::ssize(values), likeness, &sum}, nullptr);
  return sum;
}

TEST(Half, EveryFiniteValueFollowsTheDefinition) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const double value = std::ldexp((bits & 1023) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    ASSERT_EQ(from_f16(bits), value);
    ASSERT_EQ(from_f16(bits | 0x8000), -value);
  }
  EXPECT_EQ(from_f16(0xFC00), -testing::kInf);
  EXPECT_TRUE(std::isnan(from_f16(0x7C01)));
}

TEST(Fill, NormalValuesHaveTheAskedMeanAndSpread) {
  const std::vector<float> values = fill(Pattern::normal, 100'000, 2, 5);
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / 1e5;
  const double square = std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / 1e5;
  EXPECT_NEAR(mean, 5, 0.03);
  EXPECT_NEAR(square - mean * mean, 4, 0.08);
}

TEST(Fill, SumPatternsAreAsDocumented) {
  EXPECT_EQ(fill(Pattern::cancel, 5, 0.25), (std::vector<float>{1, 0.25, -1, 0.25, 1}));
  EXPECT_EQ(fill(Pattern::half_total, 4, 0.5, 2048), (std::vector<float>{2048, 0.5, 0.5, -2048}));
}

TEST(Fingerprint, TheLooseOneIgnoresOrderAndPaddingAndAddsUp) {
  EXPECT_EQ(fingerprint({1, 2, 3}, Likeness::contents), fingerprint({3, 0, 1, 2}, Likeness::contents));
  EXPECT_EQ(fingerprint({1, 2, 3}, Likeness::contents),
            fingerprint({1}, Likeness::contents) + fingerprint({2, 3}, Likeness::contents));
  EXPECT_NE(fingerprint({1, 2, 3}, Likeness::contents), fingerprint({1, 2, 4}, Likeness::contents));
  EXPECT_EQ(fingerprint({0, NAN}, Likeness::values), fingerprint({-0.0F, -NAN}, Likeness::values));
  EXPECT_NE(fingerprint({0, 1}, Likeness::values), fingerprint({1, 0}, Likeness::values));
  EXPECT_NE(fingerprint({1, 2, 3}, Likeness::bytes), fingerprint({2, 1, 3}, Likeness::bytes));
}

TEST(Compare, EachBlockHasWhatItsElementsGiveOneByOne) {
  std::vector<float> actual = fill(Pattern::integers, 1000), narrow = fill(Pattern::integers, 1000, 1, 0.5);
  std::copy_n(actual.begin(), 100, narrow.begin());
  actual[150] = narrow[250] = actual[350] = narrow[350] = HUGE_VALF;
  actual[450] = narrow[550] = NAN;
  const std::vector<double> wide(narrow.begin(), narrow.end());
  for (const Elements truth : {Elements{narrow.data(), DType::f32}, Elements{wide.data(), DType::f64}}) {
    for (const double relative : {0.0, 0.1}) {
      const CompareJob job{{actual.data(), DType::f32}, truth, {}, 1000, 100, relative};
      for (std::int64_t index = 0; const Difference& found : run(job, nullptr)) {
        Difference expected;
        for (const std::int64_t end = index + 100; index < end; ++index) compare_element(job, index, expected);
        EXPECT_EQ(std::tie(found.error, found.scale, found.worst, found.nonfinite, found.nans),
                  std::tie(expected.error, expected.scale, expected.worst, expected.nonfinite, expected.nans));
        EXPECT_TRUE(std::ranges::equal(found.first, expected.first));
      }
    }
  }
}

TEST(Tensor, SizesPastTheLimitsAreRefused) {
  EXPECT_EQ(checked_bytes(DType::f16, {3, 5}), 30);
  EXPECT_THROW(checked_bytes(DType::f32, {-1}), Malformed);
  EXPECT_THROW(checked_bytes(DType::f32, {1LL << 35}), Malformed);
  EXPECT_THROW(checked_bytes(DType::f32, {1LL << 32, 1LL << 62}), Malformed);
}

TEST(Text, ShowsIndicesAndElements) {
  EXPECT_EQ(show_index(7, {2, 2, 3}), "[1, 0, 1]");
  EXPECT_EQ(show_elements(floats({1.5, testing::kNan})), "[1.5, nan]");
}

}  // namespace
}  // namespace warpvet::core
