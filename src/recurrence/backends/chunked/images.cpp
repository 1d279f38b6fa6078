#include "recurrence/backends/chunked/images.hpp"

#include <array>
#include <bit>
#include <utility>

#include "recurrence/backends/chunked/storage.hpp"

namespace warpvet::recurrence::chunked {
namespace {

/// A Config's number has a digit in base 3 for its gate, its erase and its size, below one for its architecture.
constexpr int kConfigs = 2 * 27;

constexpr Config numbered(int number) {
  return {static_cast<Architecture>(number / 27), static_cast<Gate>(number / 9 % 3), static_cast<Erase>(number / 3 % 3),
          1 << number % 3};
}

int number_of(const Config& config) {
  return static_cast<int>(config.architecture) * 27 + static_cast<int>(config.gate) * 9 +
         static_cast<int>(config.erase) * 3 + std::countr_zero(static_cast<unsigned>(config.key_slabs));
}

template <Config kConfig>
constexpr Sizes kSizes{sizeof(RecordOf<kConfig>),
                       sizeof(PrepareStorage<kConfig>),
                       sizeof(ScanStorage<kConfig, Direction::forward>),
                       sizeof(ChannelScanStorage<kConfig>),
                       sizeof(ScanStorage<kConfig, Direction::reverse>),
                       sizeof(GradientStorage<kConfig>),
                       sizeof(BackwardStorage<kConfig>)};

constexpr auto kAllSizes = []<int... kNumbers>(std::integer_sequence<int, kNumbers...>) {
  return std::array{kSizes<numbered(kNumbers)>...};
}(std::make_integer_sequence<int, kConfigs>{});

}  // namespace

std::string image_name(const Config& config, core::DType dtype) {
  constexpr std::array kKinds = {"_none", "_scalar", "_channel"};
  std::string name = config.architecture == Architecture::sm90 ? "sm_90a" : "sm_100a";
  name += kKinds.at(static_cast<std::size_t>(config.gate));
  name += kKinds.at(static_cast<std::size_t>(config.erase));
  return name + (dtype == core::DType::bf16 ? "_bf16_" : "_f16_") + std::to_string(config.keys());
}

const Sizes& sizes_of(const Config& config) { return kAllSizes.at(number_of(config)); }

}  // namespace warpvet::recurrence::chunked
