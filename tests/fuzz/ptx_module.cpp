// A libFuzzer target: any text gets a ParseError, or is a whole module whose kernels stay inside their buffer.
#include "../cpp/damage.hpp"
#include "../cpp/ptx_checks.hpp"
#include "../cpp/sim_checks.hpp"

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most, unsigned seed) {
  std::mt19937 random(seed);
  if (random() % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  return warpvet::testing::with_a_word_changed({data, size}, random).copy(data, most);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    if (!warpvet::testing::is_whole(warpvet::ptx::parse({data, size}))) __builtin_trap();
    if (warpvet::testing::run_briefly({data, size}) == warpvet::testing::Ending::escaped) __builtin_trap();
  } catch (const warpvet::ptx::ParseError& error) {
    if (error.line < 1) __builtin_trap();
  }
  return 0;
}
