// The fuzzer's property, on a fixed run of damaged kernels.
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "damage.hpp"
#include "ptx/tokens.hpp"
#include "sim_checks.hpp"
#include "support.hpp"

namespace warpvet::testing {
namespace {

TEST(Damage, AKernelIsRefusedOrStaysInsideItsBuffer) {
  std::ostringstream file;
  file << std::ifstream(std::filesystem::path(WARPVET_SAMPLE_PTX).replace_filename("runnable.ptx")).rdbuf();
  const std::string text = file.str();
  ASSERT_EQ(run_briefly(text), Ending::finished);
  std::mt19937 random(1);
  std::map<Ending, int> endings;
  for (int round = 0; round < 5'000; ++round) {
    const std::string damaged = with_a_word_changed(text, random);
    try {
      const Ending ending = run_briefly(damaged);
      ASSERT_NE(ending, Ending::escaped) << damaged;
      ++endings[ending];
    } catch (const ptx::ParseError& error) {
      ASSERT_GE(error.line, 1) << damaged;
    }
  }
  for (const Ending ending : {Ending::refused, Ending::stopped, Ending::finished}) EXPECT_GT(endings[ending], 200);
}

}  // namespace
}  // namespace warpvet::testing
