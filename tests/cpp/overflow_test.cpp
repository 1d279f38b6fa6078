// How much of a GPU's time the probes past 2^31 elements may take.
#include "programs.hpp"
#include "verify/judge.hpp"

namespace warpvet::verify {
namespace {

/// Of a kernel whose offsets wrap, and which takes so many seconds over 2^31 elements.
Report judge_wrapping(double seconds, const std::vector<std::string>& deny) {
  testing::Tripling reference;
  reference.info.device.kind = "cuda";
  reference.info.scales_freely = true;
  testing::Kernel kernel([&](const testing::Kernel::Call& call) {
    Answer answer = testing::right_answer(call);
    const double share = call.probe.sizes.empty() ? 0 : static_cast<double>(call.probe.sizes.at("n")) / 0x1p31;
    answer.seen.launches = 1;
    answer.seen.no_backward = call.probe.scenario == scenario::gradients;
    answer.seen.vendor_calls = true;
    answer.seen.seconds = seconds * share;
    answer.seen.leaves_end_unwritten = share > 1;
    return answer;
  });
  return judge(reference, kernel, {.policy = Policy({.deny = deny, .gates = {"MEM-01"}})});
}

void expect_found(const Report& report, bool is_found) {
  EXPECT_EQ(report.causes.size(), is_found ? 1 : 0);
  const auto is_given_up = [](const std::string& note) { return note.starts_with("some sizes were not taken"); };
  EXPECT_EQ(std::ranges::count_if(report.notes, is_given_up), is_found ? 0 : 1);
}

TEST(Overflow, AWarningIsGivenUpSoonerThanAFailureAndTheReportSaysSo) {
  expect_found(judge_wrapping(1, {}), true);
  expect_found(judge_wrapping(5, {}), false);
  expect_found(judge_wrapping(5, {"index-overflow"}), true);
  expect_found(judge_wrapping(20, {"index-overflow"}), false);
}

}  // namespace
}  // namespace warpvet::verify
