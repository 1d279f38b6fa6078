#pragma once

#include <vector>

#include "core/difference.hpp"
#include "core/tensor.hpp"

namespace warpvet::verify {

using Differences = std::vector<core::Difference>;

struct CompareOptions {
  const core::Tensor* alternates[2] = {};
  double relative = 0;
  bool exact = false;  ///< Its floats are right or wrong one by one, as integers are.
};

/// How many elements share a yardstick.
std::int64_t block_length(const core::Tensor& truth, bool exact = false);
/// Block by block, on the device if any of the tensors is there. All must have as many elements.
Differences compare(const core::Tensor& actual, const core::Tensor& truth, CompareOptions options = {});
core::Difference merged(const Differences& blocks);
bool has_mismatch(const core::Difference& difference);
std::uint64_t fingerprint(const core::Tensor& tensor);
bool same_bytes(const core::Tensor& a, const core::Tensor& b);
/// torch.allclose, with both tolerances at `tolerance`.
bool all_close(const core::Tensor& actual, const core::Tensor& expected, double tolerance);

}  // namespace warpvet::verify
