// Where the probes past 2^31 elements are made, for a kernel that is slow on a GPU.
#include "programs.hpp"
#include "verify/judge.hpp"

namespace warpvet::verify {
namespace {

enum class Simulator : std::uint8_t { follows, gives_up, lacks_an_instruction };

double share_of_int32(const Probe& probe) {
  return probe.sizes.empty() ? 0 : static_cast<double>(probe.sizes.at("n")) / 0x1p31;
}

/// Of a kernel whose count wraps, and which takes so many seconds over 2^31 elements.
Report judge_wrapping(double seconds, Simulator simulator, bool hangs_past_int32 = false) {
  const auto wrapping = [&](const testing::Kernel::Call& call) {
    Answer answer = testing::right_answer(call);
    answer.seen.launches = 1;
    answer.seen.no_backward = call.probe.scenario == scenario::gradients;
    answer.seen.vendor_calls = true;
    answer.seen.seconds = seconds * share_of_int32(call.probe);
    answer.seen.leaves_end_unwritten = share_of_int32(call.probe) > 1;
    return answer;
  };
  testing::Tripling reference;
  reference.info.device.kind = "cuda";
  reference.info.scales_freely = true;
  testing::Tripling simulated_reference = reference;
  simulated_reference.info.device.kind = "sim";
  testing::Kernel kernel([&](const testing::Kernel::Call& call) {
    const Answer answer = wrapping(call);
    // Other checks take nine tenths of the GPU, and the timeout is 30 s.
    const bool is_late = !call.conditions.is_patient && 10 * answer.seen.seconds > 30;
    const bool hangs = is_late || (hangs_past_int32 && share_of_int32(call.probe) > 1);
    return hangs ? Answer{.failure = Failure{FailureCause::hang}} : answer;
  });
  testing::Kernel simulated([&](const testing::Kernel::Call& call) {
    if (simulator == Simulator::lacks_an_instruction) throw core::CannotJudge("unsupported");
    return simulator == Simulator::follows ? wrapping(call) : Answer{.failure = Failure{FailureCause::too_long}};
  });
  return judge(reference, kernel, {.policy = Policy({.gates = {"MEM-01"}}), .open_simulator = [&] {
                                     return Sides{simulated_reference, simulated};
                                   }});
}

void expect_found(const Report& report, bool is_simulated) {
  ASSERT_EQ(report.causes.size(), 1);
  EXPECT_EQ(report.causes[0].fault.kind, Kind::index_overflow);
  EXPECT_TRUE(report.causes[0].fault.is_remote);
  EXPECT_EQ(report.causes[0].fault.detail.starts_with("on the simulator"), is_simulated);
  EXPECT_TRUE(report.notes.empty());
}

TEST(Overflow, ASlowKernelIsFollowedOnTheSimulator) {
  expect_found(judge_wrapping(0.2, Simulator::follows), false);
  for (const double seconds : {1, 20, 5000}) expect_found(judge_wrapping(seconds, Simulator::follows), true);
}

TEST(Overflow, ACallThatHangsAfterQuickControlsIsFollowedOnTheSimulator) {
  expect_found(judge_wrapping(0.2, Simulator::follows, true), true);
  EXPECT_EQ(judge_wrapping(0.2, Simulator::gives_up, true).notes.size(), 1);
}

TEST(Overflow, TheGpuGoesOnWhereTheSimulatorCannotAndTheReportSaysIfItGivesUpToo) {
  for (const Simulator simulator : {Simulator::gives_up, Simulator::lacks_an_instruction}) {
    expect_found(judge_wrapping(5, simulator), false);
    const Report report = judge_wrapping(20, simulator);
    EXPECT_TRUE(report.causes.empty());
    EXPECT_EQ(report.gates.at("MEM-01").error, "");
    ASSERT_EQ(report.notes.size(), 1);
    EXPECT_TRUE(report.notes[0].starts_with("some sizes were not taken"));
  }
}

/// Its sizes are those of a product of two square matrices.
class Squares final : public testing::Tripling {
 public:
  Footprint footprint(const Sizes& sizes) override {
    const std::int64_t side = Tripling::footprint(sizes).largest_input();
    const std::int64_t count = side * side;
    return {.valid = true, .largest = count, .bytes = count, .work = count * side, .inputs = {count}, .output = count};
  }
};

TEST(Overflow, TimeThatGrowsWithTheCubeIsForeseen) {
  for (const double seconds : {0.05, 8.0, 100.0}) {
    double spent = 0;
    const auto wrapping = [&](const testing::Kernel::Call& call) {
      const double share = std::pow(share_of_int32(call.probe), 2) * 0x1p31;
      Answer answer = testing::right_answer(call);
      answer.seen.launches = 1;
      answer.seen.no_backward = call.probe.scenario == scenario::gradients;
      answer.seen.vendor_calls = true;
      answer.seen.seconds = seconds * std::pow(share, 1.5);
      answer.seen.leaves_end_unwritten = share > 1;
      return answer;
    };
    Squares reference;
    reference.info.device.kind = "cuda";
    reference.info.scales_freely = true;
    Squares simulated_reference = reference;
    simulated_reference.info.device.kind = "sim";
    testing::Kernel simulated(wrapping);
    testing::Kernel kernel([&](const testing::Kernel::Call& call) {
      spent += wrapping(call).seen.seconds;
      return wrapping(call);
    });
    const auto open = [&] { return Sides{simulated_reference, simulated}; };
    expect_found(judge(reference, kernel, {.policy = Policy({.gates = {"MEM-01"}}), .open_simulator = open}),
                 seconds > 1);
    EXPECT_LT(spent, 1) << seconds;
  }
}

}  // namespace
}  // namespace warpvet::verify
