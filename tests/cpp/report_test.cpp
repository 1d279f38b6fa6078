#include "verify/findings/report.hpp"

#include "support.hpp"

namespace warpvet::verify {
namespace {

Report with_finding(std::string_view gate, Kind kind) {
  return {.gates = {{"CMP-01", {.probes = 1}}}, .causes = {{{kind, ""}}}, .findings = {{gate, 0}}};
}

std::string verdict(const Report& report, const Policy& policy = Policy()) {
  return encode(report, policy)["verdict"].text();
}

TEST(Report, ProfilesReadTheSameFindings) {
  const Report tf32 = with_finding("PRC-02", Kind::tf32);
  EXPECT_EQ(verdict(tf32), "pass");
  EXPECT_EQ(verdict(tf32, Policy({.profile = "paper"})), "fail");
  const Report stray = with_finding("MEM-01", Kind::out_of_bounds);
  EXPECT_EQ(verdict(stray), "fail");
  EXPECT_EQ(verdict(stray, Policy({.profile = "paper"})), "pass");
}

TEST(Report, AGateInErrorIsInconclusiveUnlessSomethingFailed) {
  for (const auto& [kind, expected] : {std::pair{Kind::refusal, "inconclusive"}, {Kind::drift, "fail"}}) {
    Report report = with_finding("ORD-02", kind);
    report.gates["LAY-01"].error = "the GPU is full";
    EXPECT_EQ(verdict(report), expected);
  }
}

TEST(Report, NothingAppliedIsInconclusive) { EXPECT_EQ(verdict({}), "inconclusive"); }

TEST(Probe, SurvivesEncoding) {
  const Probe probe{.sizes = {{"rows", 3}},
                    .values = {Pattern::half_total, 0.5, 2048, 1, 0},
                    .plant = Plant{1, Special::minus_inf, Place::tail},
                    .seed = 1LL << 61,
                    .model_seed = 2,
                    .dtype = core::DType::bf16,
                    .train = false,
                    .other_weights = true,
                    .layout = Layout::unaligned,
                    .config = 3,
                    .earlier_calls = 4,
                    .scenario = std::string(scenario::traced),
                    .misfit_input = 5,
                    .misfit_axis = 6};
  EXPECT_EQ(core::decode<Probe>(core::encode(probe)), probe);
  EXPECT_EQ(core::decode<Probe>(core::encode(Probe{})), Probe{});
}

}  // namespace
}  // namespace warpvet::verify
