#include "verify/planning/shapes.hpp"

#include <random>
#include <set>

#include "support.hpp"

namespace warpvet::verify {
namespace {

using Extents = std::vector<std::int64_t>;

/// One tensor, summed over its last axis, whose extents must meet a rule.
class RuledReference final : public Reference {
 public:
  RuledReference(const Extents& stated, std::function<bool(const Extents&)> rule) : rule_(std::move(rule)) {
    problem_.device = {.kind = "cpu", .memory = 16LL << 30};
    for (const std::int64_t size : stated)
      problem_.size_variables.push_back({std::to_string(problem_.size_variables.size()), size});
  }

  Extents extents(const Sizes& sizes) const {
    Extents all;
    for (const SizeVariable& variable : problem_.size_variables)
      all.push_back(sizes.contains(variable.name) ? sizes.at(variable.name) : variable.stated);
    return all;
  }

  const ProblemInfo& problem() override { return problem_; }
  Footprint footprint(const Sizes& sizes) override {
    const Extents all = extents(sizes);
    std::int64_t count = 1;
    for (const std::int64_t extent : all) count *= extent;
    return {.valid = count > 0 && rule_(all), .largest = count, .bytes = 4 * count, .reduction = all.back()};
  }
  std::optional<Blueprint> blueprint(const Probe& /*probe*/) override { return std::nullopt; }
  std::vector<Input> weights(const Probe& /*probe*/, const std::vector<int>& /*slots*/) override { return {}; }
  Answer run(const Probe& /*probe*/, const Setup& /*setup*/, Variant /*variant*/) override { return {}; }
  EdgeCases edge_cases(const Probe& /*probe*/) override { return {}; }

 private:
  ProblemInfo problem_;
  std::function<bool(const Extents&)> rule_;
};

TEST(Shapes, FreeSizesGetEveryKindOfShape) {
  RuledReference reference({4096, 4096}, [](const Extents&) { return true; });
  Shapes shapes(reference, 0);
  EXPECT_EQ(reference.extents(shapes.reduced()), (Extents{256, 512}));
  EXPECT_EQ(reference.extents(shapes.smallest()), (Extents{1, 1}));
  EXPECT_EQ(reference.extents(shapes.around_tile(1)), (Extents{129, 257}));
  EXPECT_GT(reference.extents(shapes.longer(shapes.axes()[1]))[1], 4096);
  EXPECT_TRUE(shapes.is_summed(shapes.axes()[1]) && !shapes.is_summed(shapes.axes()[0]));
}

TEST(Shapes, StepsAndTiesAreLearned) {
  RuledReference reference({64, 48, 64, 7},
                           [](const Extents& size) { return size[0] == size[2] && size[1] % 12 == 0 && size[3] == 7; });
  const Shapes shapes(reference, 0);
  ASSERT_EQ(shapes.axes().size(), 2);
  EXPECT_EQ(shapes.axes()[0].step, 12);
  EXPECT_EQ(shapes.axes()[1].names, (std::vector<std::string>{"0", "2"}));
}

TEST(Shapes, SizesInAFixedRatioMoveTogether) {
  RuledReference reference({96, 5, 32}, [](const Extents& size) { return size[0] == 3 * size[2] && size[1] == 5; });
  Shapes shapes(reference, 0);
  EXPECT_EQ(reference.extents(shapes.smallest()), (Extents{3, 5, 1}));
  EXPECT_EQ(reference.extents(shapes.around_tile(1)), (Extents{771, 5, 257}));
}

TEST(Shapes, EveryChosenShapeIsValidAndSomeDifferFromTheStated) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Extents stated;
    Extents steps;
    Extents lowest;
    for (auto axis = random() % 5 + 1; axis > 0; --axis) {
      steps.push_back(1LL << random() % 4);
      lowest.push_back(static_cast<std::int64_t>(random() % 8));
      stated.push_back(8LL << random() % 5);
    }
    RuledReference reference(stated, [&](const Extents& size) {
      for (std::size_t i = 0; i < size.size(); ++i) {
        if (size[i] % steps[i] != 0 || size[i] < lowest[i]) return false;
      }
      return true;
    });
    Shapes shapes(reference, round);
    std::set<Sizes> chosen = {
        {}, shapes.reduced(), shapes.smallest(), shapes.primes(), shapes.around_tile(-1), shapes.vectors()};
    for (const Shapes::Axis& axis : shapes.axes()) chosen.insert(shapes.longer(axis));
    for (const Sizes& sizes : chosen) ASSERT_TRUE(reference.footprint(sizes).valid) << "round " << round;
    ASSERT_GE(chosen.size(), 4) << "round " << round;
  }
}

}  // namespace
}  // namespace warpvet::verify
