#include "recurrence/backends/chunked/images.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "recurrence/backends/chunked/storage.hpp"
#include "recurrence/backends/sm80/storage.hpp"

namespace warpvet::recurrence::chunked {
namespace {

/// A Config's number has a digit in base 3 for each of its architecture, gate and erase, and one in base 4 for its
/// size.
constexpr int kConfigs = 108;
constexpr int kNarrow = 3;

constexpr Config numbered(int number) {
  const int kind = number / 4, size = number % 4;
  return {static_cast<Architecture>(kind / 9), static_cast<Gate>(kind / 3 % 3), static_cast<Erase>(kind % 3),
          size == kNarrow ? 1 : 1 << size, size == kNarrow ? 1 : kMostSlabs};
}

int number_of(const Config& config) {
  const int kind =
      static_cast<int>(config.architecture) * 9 + static_cast<int>(config.gate) * 3 + static_cast<int>(config.erase);
  return 4 * kind + (config.is_narrow() ? kNarrow : std::countr_zero(static_cast<unsigned>(config.key_slabs)));
}

template <Config kConfig>
constexpr Sizes find_sizes() {
  if constexpr (kConfig.architecture == Architecture::sm80) {
    return {.record = sizeof(RecordOf<kConfig>),
            .prepare = sizeof(sm80::PrepareStorage<kConfig>),
            .forward_scan = sizeof(sm80::ScanStorage<kConfig>),
            .reverse_scan = sizeof(sm80::ScanStorage<kConfig>),
            .gradients = sizeof(sm80::GradientStorage<kConfig>)};
  } else {
    constexpr Ring kSending = kConfig.sends_results() ? Ring::sending : Ring::plain;
    constexpr Ring kThin = kConfig.has_thin_scans() ? Ring::thin : Ring::plain;
    return {sizeof(RecordOf<kConfig>),
            sizeof(PrepareStorage<kConfig>),
            sizeof(ScanStorage<kConfig, Direction::forward>),
            sizeof(ChannelScanStorage<kConfig>),
            std::max(sizeof(ScanStorage<kConfig, Direction::reverse>),
                     sizeof(ScanStorage<kConfig, Direction::reverse, kSending>)),
            sizeof(GradientStorage<kConfig>),
            kConfig.has_channel_gate() ? sizeof(ChannelBackwardStorage<kConfig>) : sizeof(BackwardStorage<kConfig>),
            sizeof(ScanStorage<kConfig, Direction::forward, kThin>)};
  }
}

constexpr auto kAllSizes = []<int... kNumbers>(std::integer_sequence<int, kNumbers...>) {
  return std::array{find_sizes<numbered(kNumbers)>()...};
}(std::make_integer_sequence<int, kConfigs>{});

}  // namespace

Config config_for(Architecture architecture, Gate gate, Erase erase, int keys, int values) {
  // Images of their own would be a little faster, and would lengthen the build.
  const bool has_own =
      architecture == Architecture::sm90 || (architecture == Architecture::sm80 && erase == Erase::none);
  const bool borrows_gate = gate == Gate::none && !has_own;
  const bool is_narrow =
      architecture == Architecture::sm90 && gate != Gate::channel && keys <= kSlab && values <= kSlab;
  return {architecture, borrows_gate ? Gate::scalar : gate, erase,
          static_cast<int>(std::bit_ceil(static_cast<unsigned>(slabs_of(keys)))), is_narrow ? 1 : kMostSlabs};
}

std::string image_name(const Config& config, core::DType dtype) {
  constexpr std::array kArchitectures = {"sm_80", "sm_90a", "sm_100a"};
  constexpr std::array kKinds = {"_none", "_scalar", "_channel"};
  std::string name = kArchitectures.at(static_cast<std::size_t>(config.architecture));
  name += kKinds.at(static_cast<std::size_t>(config.gate));
  name += kKinds.at(static_cast<std::size_t>(config.erase));
  return name + (dtype == core::DType::bf16 ? "_bf16_" : "_f16_") +
         (config.is_narrow() ? "narrow" : std::to_string(config.keys()));
}

const Sizes& sizes_of(const Config& config) { return kAllSizes.at(number_of(config)); }

}  // namespace warpvet::recurrence::chunked
