// Which sizes most probes get, for an extension of which every call counts as a launch.
#include "programs.hpp"
#include "verify/judge.hpp"

namespace warpvet::verify {
namespace {

/// Whether it is found to drift. Its own code does, and it leaves inputs shorter than `least` to PyTorch.
bool is_found(std::size_t least, bool& ran_stated) {
  testing::Tripling reference;
  reference.info.device.kind = "cuda";
  reference.info.size_variables.front().stated = 1 << 21;
  int calls = 0;
  testing::Kernel kernel([&](const testing::Kernel::Call& call) {
    const bool is_own = call.input.size() >= least;
    const bool repeats = call.probe.scenario == scenario::repeats;
    testing::Floats values = testing::tripled(call.input);
    if (is_own && repeats && ++calls % 2 == 0) values[0] = std::nextafter(values[0], 1e9F);
    ran_stated = ran_stated || (repeats && call.probe.sizes.empty());
    Answer answer = testing::answer_of(values);
    answer.seen.launches = 1;
    answer.seen.own_work = is_own && call.probe.scenario == scenario::traced;
    return answer;
  });
  const Policy policy({.gates = {"ORD-02"}});
  return judge(reference, kernel, {.policy = policy}).fails(policy);
}

TEST(Fallback, SizesWithNoWorkOfItsOwnDoNotStandForTheStatedOnes) {
  bool ran_stated = false;
  EXPECT_FALSE(is_found(1 << 22, ran_stated));
  EXPECT_FALSE(ran_stated);
  EXPECT_TRUE(is_found(1 << 21, ran_stated));
  EXPECT_TRUE(is_found(0, ran_stated));
}

}  // namespace
}  // namespace warpvet::verify
