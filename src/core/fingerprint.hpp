// A 64-bit summary of a tensor's contents: a sum of one term an element, so any thread may add any term.
#pragma once

#include "core/random.hpp"

namespace warpvet::core {

struct FingerprintJob {
  Elements values;
  std::int64_t count;
  /// If false, the sum ignores order, zeros and precision beyond fp32: a transposed, padded or cast copy keeps it.
  bool exact;
  std::uint64_t* sum;
};

WARPVET_PORTABLE std::uint64_t fingerprint_term(const FingerprintJob& job, std::int64_t index) {
  if (job.exact) return random_bits(job.values.bits(index), index);
  const auto value = static_cast<float>(job.values[index]);
  if (value == 0) return 0;
  return scramble(value != value ? 0x7FC00000U : bit_cast<std::uint32_t>(value));
}

}  // namespace warpvet::core
