// A libFuzzer target: any text either parses to a whole module, or gets a ParseError.
#include "../cpp/ptx_checks.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    if (!warpvet::testing::is_whole(warpvet::ptx::parse({data, size}))) __builtin_trap();
  } catch (const warpvet::ptx::ParseError& error) {
    if (error.line < 1) __builtin_trap();
  }
  return 0;
}
