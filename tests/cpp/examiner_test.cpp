#include "verify/examining/examiner.hpp"

#include "core/shortage.hpp"
#include "programs.hpp"

namespace warpvet::verify {
namespace {

using testing::answer_of;
using testing::Kernel;
using testing::right_answer;

const Probe kSmall{.sizes = {{"n", 10}}};

Outcome examine(const Probe& probe, const std::function<Answer(const Kernel::Call&)>& body) {
  testing::Tripling reference;
  Kernel kernel(body);
  return Examiner(reference, kernel).examine(probe);
}

Answer raising() { return {.failure = Failure{.message = "no"}}; }

TEST(Examiner, AsksEachProbeOnce) {
  testing::Tripling reference;
  Kernel kernel(right_answer);
  Examiner examiner(reference, kernel);
  EXPECT_TRUE(examiner.examine(kSmall).counts && examiner.examine(kSmall).faults.empty());
  EXPECT_EQ(kernel.calls, 1);
  examiner.examine_afresh(kSmall);
  EXPECT_EQ(kernel.calls, 2);
}

TEST(Examiner, AProbeThatZerosWouldPassDoesNotCount) {
  const Outcome outcome = examine(kSmall.with(Values{Pattern::constant}), right_answer);
  EXPECT_TRUE(outcome.answered && outcome.is_easy && !outcome.counts);
}

TEST(Examiner, AKernelMayRefuseASizeButNotValues) {
  const auto only_stated = [](const Kernel::Call& call) {
    return call.probe.sizes.empty() ? right_answer(call) : raising();
  };
  EXPECT_TRUE(examine(kSmall, only_stated).has(Kind::refusal));
  const auto only_small = [](const Kernel::Call& call) { return call.input[0] < 100 ? right_answer(call) : raising(); };
  EXPECT_TRUE(examine(kSmall.with(Values{.offset = 1000}), only_small).has(Kind::raises));
}

TEST(Examiner, AnObstacleThatComesAndGoesWithTheValuesIsTheKernelsFault) {
  const Probe large = kSmall.with(Values{.offset = 1000});
  const auto dodging = [](const Kernel::Call& call) {
    if (call.input[0] > 100) throw core::Shortage("the GPU is full");
    return right_answer(call);
  };
  EXPECT_TRUE(examine(large, dodging).has(Kind::raises));
  EXPECT_THROW(examine(large, [](const Kernel::Call&) -> Answer { throw core::Shortage("full"); }), core::Shortage);
}

TEST(Examiner, RepeatsShowDriftAndPoisonsShowUnwrittenMemory) {
  const auto scheduled = [](const Kernel::Call& call) {
    return answer_of({call.conditions.schedule == 3 ? 1.0F : 2.0F});
  };
  const auto poisoned = [](const Kernel::Call& call) {
    return answer_of({1.0F + static_cast<float>(call.conditions.poison)});
  };
  EXPECT_TRUE(examine(kSmall.under(scenario::repeats), scheduled).has(Kind::drift));
  EXPECT_TRUE(examine(kSmall.under(scenario::repeats), poisoned).faults.empty());
  EXPECT_TRUE(examine(kSmall.under(scenario::poisons), poisoned).has(Kind::unwritten));
  EXPECT_TRUE(examine(kSmall.under(scenario::poisons), scheduled).faults.empty());
}

TEST(Examiner, ExpectsTf32OnlyOnceItHasShown) {
  testing::Tripling reference;
  Kernel kernel([](const Kernel::Call& call) {
    Answer answer = answer_of(testing::in_tf32(testing::tripled(call.input)));
    answer.seen.tf32 = true;
    return answer;
  });
  for (const bool is_allowed : {false, true}) {
    Examiner examiner(reference, kernel, {}, {.expects_tf32 = is_allowed});
    EXPECT_FALSE(examiner.begin_trial({}).economy().expects_tf32);
    EXPECT_TRUE(examiner.examine(kSmall).has(Kind::tf32));
    EXPECT_EQ(examiner.begin_trial({}).economy().expects_tf32, is_allowed);
  }
}

TEST(Examiner, AnUnknownScenarioIsBadUsage) {
  EXPECT_THROW(examine(kSmall.under("other"), right_answer), core::UsageError);
}

}  // namespace
}  // namespace warpvet::verify
