#pragma once

#include <algorithm>

#include "core/error.hpp"
#include "sim/module.hpp"
#include "sim/tensor_map.hpp"

namespace warpvet::testing {

enum class Ending : std::uint8_t { refused, stopped, finished, escaped };

/// A pointer to the buffer, a tensor map of it, or zeros, as the parameter's size suggests.
inline std::vector<std::byte> argument_for(const sim::Parameter& parameter, std::uint64_t address) {
  const sim::TensorMap map{
      .address = address, .strides = {128}, .sizes = {32, 32}, .box = {8, 8}, .last_dimension = 1, .element = 2};
  std::vector<std::byte> bytes(parameter.bytes);
  if (bytes.size() == sizeof address) std::memcpy(bytes.data(), &address, sizeof address);
  if (bytes.size() == sizeof map) std::memcpy(bytes.data(), &map, sizeof map);
  return bytes;
}

/// Loads the text, and runs its first kernel on a buffer that lies between canaries. Throws only ptx::ParseError.
inline Ending run_briefly(std::string_view text) {
  constexpr std::size_t kBytes = 1 << 15;
  constexpr std::byte kCanary{0xC5};
  struct alignas(256) {
    std::array<std::byte, 256> before;
    std::array<std::byte, kBytes> inside{};
    std::array<std::byte, 256> after;
  } memory;
  memory.before.fill(kCanary);
  memory.after = memory.before;
  const auto canaries = memory.before;
  Ending ending = Ending::refused;
  try {
    sim::Module module(text);
    if (module.kernels().empty()) return ending;
    const std::string kernel = module.kernels().front();
    const std::vector<std::uint64_t>& required = module.required_block(kernel);
    sim::Launch launch{.block = {required.empty() ? 128 : static_cast<unsigned>(required[0])},
                       .shared_bytes = 4096,
                       .buffers = {{memory.inside.data(), kBytes, "the buffer"}},
                       .seed = text.size() % 4,
                       .warp_budget = 500,
                       .budget = 50'000,
                       .threads = 1};
    for (const sim::Parameter& parameter : module.parameters(kernel))
      launch.arguments.push_back(argument_for(parameter, module.address(0, launch.buffers[0], memory.inside.data())));
    ending = module.launch(kernel, launch).finished ? Ending::finished : Ending::stopped;
  } catch (const sim::Unsupported&) {
  } catch (const sim::TooLong&) {
  } catch (const core::UsageError&) {
  }
  return memory.before == canaries && memory.after == canaries ? ending : Ending::escaped;
}

}  // namespace warpvet::testing
