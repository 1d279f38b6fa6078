// A libFuzzer target: any text gets a ParseError, or is a whole module whose kernels stay inside their buffer.
#include "../cpp/ptx_checks.hpp"
#include "../cpp/sim_checks.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    if (!warpvet::testing::is_whole(warpvet::ptx::parse({data, size}))) __builtin_trap();
    if (warpvet::testing::run_briefly({data, size}) == warpvet::testing::Ending::escaped) __builtin_trap();
  } catch (const warpvet::ptx::ParseError& error) {
    if (error.line < 1) __builtin_trap();
  }
  return 0;
}
