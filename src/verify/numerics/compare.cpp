#include "verify/numerics/compare.hpp"

#include <algorithm>

#include "core/jobs.hpp"

namespace warpvet::verify {

using core::Tensor;

std::int64_t block_length(const Tensor& truth, bool exact) {
  constexpr std::int64_t kMostBlocks = 1 << 16;
  // An index is right or wrong by itself, so a flipped neighbour must not excuse it.
  const std::int64_t shortest = core::is_float(truth.dtype) && !exact ? 256 : 1;
  return std::max(shortest, (truth.count() + kMostBlocks - 1) / kMostBlocks);
}

std::uint64_t fingerprint(const Tensor& tensor) {
  std::uint64_t sum = 0;
  core::Launcher* device = tensor.device();
  if (device == nullptr) {
    run(core::FingerprintJob{tensor.elements(), tensor.count(), core::Likeness::bytes, &sum}, nullptr);
    return sum;
  }
  const auto scratch = device->borrow(sizeof sum);
  device->copy(scratch->data(), &sum, sizeof sum);
  run(core::FingerprintJob{tensor.elements(), tensor.count(), core::Likeness::bytes,
                           static_cast<std::uint64_t*>(scratch->data())},
      device);
  device->copy(&sum, scratch->data(), sizeof sum);
  return sum;
}

Differences compare(const Tensor& actual, const Tensor& truth, CompareOptions options) {
  core::Launcher* device = actual.device() != nullptr ? actual.device() : truth.device();
  std::vector<Tensor> held;
  const auto place = [&](const Tensor* tensor) {
    return tensor != nullptr ? held.emplace_back(tensor->moved_to(device)).elements() : core::Elements{};
  };
  return run(core::CompareJob{place(&actual),
                              place(&truth),
                              {place(options.alternates[0]), place(options.alternates[1])},
                              truth.count(),
                              block_length(truth, options.exact),
                              options.relative},
             device);
}

core::Difference merged(const Differences& blocks) {
  core::Difference all;
  for (const core::Difference& block : blocks) all.merge(block);
  return all;
}

bool has_mismatch(const core::Difference& difference) {
  return std::ranges::any_of(difference.first, [](std::int64_t index) { return index >= 0; });
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  if (a.dtype != b.dtype || a.shape != b.shape) return false;
  core::Launcher* device = a.device() != nullptr ? a.device() : b.device();
  if (device != nullptr) return fingerprint(a.moved_to(device)) == fingerprint(b.moved_to(device));
  return std::memcmp(a.storage->data(), b.storage->data(), a.bytes()) == 0;
}

bool all_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape != expected.shape || actual.dtype != expected.dtype) return false;
  const core::Difference all = merged(compare(actual, expected, {.relative = tolerance}));
  return !has_mismatch(all) && all.error <= tolerance && all.nans == 0;
}

}  // namespace warpvet::verify
