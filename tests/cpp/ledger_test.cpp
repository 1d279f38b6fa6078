#include "verify/findings/ledger.hpp"

#include "programs.hpp"

namespace warpvet::verify {
namespace {

using testing::Kernel;

/// It leaves out every element past the 64th.
Answer one_block_only(const Kernel::Call& call) {
  testing::Floats values = testing::tripled(call.input);
  std::fill(values.begin() + std::min<std::ptrdiff_t>(64, std::ssize(values)), values.end(), 0.0F);
  return testing::answer_of(values);
}

struct Books {
  explicit Books(const std::function<Answer(const Kernel::Call&)>& body, Policy chosen = Policy())
      : kernel(body), policy(std::move(chosen)) {}

  void ask(std::string_view gate, const Probe& probe) {
    ledger.file(gate, gate, probe, examiner.examine(probe), {}, policy.level());
  }

  testing::Tripling reference;
  Kernel kernel;
  Policy policy;
  Report report;
  Examiner examiner{reference, kernel};
  Shapes shapes{reference, 0};
  Ledger ledger{report, policy, reference, examiner, shapes};
};

TEST(Ledger, ShrinksAFaultAndDropsWhatItDoesNotNeed) {
  Books books(one_block_only);
  books.ask("CMP-01", Probe{.values = {.scale = 50}, .train = false});
  ASSERT_EQ(books.report.causes.size(), 1);
  const Probe& shrunk = books.report.causes[0].probe;
  EXPECT_EQ(shrunk, Probe{.sizes = shrunk.sizes});
  EXPECT_TRUE(shrunk.sizes.at("n") > 64 && shrunk.sizes.at("n") < 128) << shrunk.sizes.at("n");
  EXPECT_EQ(books.report.causes[0].shrunk_from, "x: [1000]");
}

TEST(Ledger, TwoGatesThatSeeOneFaultShareItsCause) {
  Books books(one_block_only);
  books.ask("CMP-01", {});
  books.ask("CMP-01", Probe{.seed = 1});
  books.ask("CMP-03", Probe{.sizes = {{"n", 200}}});
  ASSERT_EQ(books.report.findings.size(), 2);
  EXPECT_EQ(books.report.causes.size(), 1);
}

TEST(Ledger, AFaultSeenInPassingGoesToItsOwnerIfThatIsSelected) {
  const auto overwriting = [](const Kernel::Call& call) {
    Answer answer = testing::right_answer(call);
    answer.seen.changed_inputs = {"x"};
    return answer;
  };
  Books all(overwriting);
  all.ask("CMP-01", {});
  ASSERT_EQ(all.report.findings.size(), 1);
  EXPECT_EQ(all.report.findings[0].gate, "MEM-03");
  Books paper(overwriting, Policy({.profile = "paper"}));
  paper.ask("CMP-01", {});
  EXPECT_TRUE(paper.report.findings.empty());
}

}  // namespace
}  // namespace warpvet::verify
