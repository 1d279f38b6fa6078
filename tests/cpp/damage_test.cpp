// The fuzzer's property, on a fixed run of damaged kernels.
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <regex>
#include <sstream>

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
  // A word gives way to one that starts alike, so that most of the damage gets past the parser.
  const std::regex word(R"([%.]?\w+)");
  const std::vector<std::smatch> words(std::sregex_iterator(text.begin(), text.end(), word), {});
  const auto sort_of = [](const std::smatch& one) { return std::isdigit(*one[0].first) != 0 ? '0' : *one[0].first; };
  std::map<char, std::vector<std::string>> alike{{'0', {"-1", "-16", "32768", "2147483647", "4294967296"}}};
  for (const std::smatch& one : words) alike[sort_of(one)].push_back(one.str());
  std::mt19937 random(1);
  std::map<Ending, int> endings;
  for (int round = 0; round < 5'000; ++round) {
    const std::smatch& old = words[random() % words.size()];
    const std::vector<std::string>& others = alike[sort_of(old)];
    const std::string damaged =
        std::string(text).replace(old.position(), old.length(), others[random() % others.size()]);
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
