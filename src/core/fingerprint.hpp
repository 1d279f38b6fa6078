// A 64-bit summary of a tensor's contents: a sum of one term an element, so any thread may add any term.
#pragma once

#include "core/random.hpp"

namespace warpvet::core {

/// What a fingerprint is of.
enum class Likeness : std::uint8_t {
  bytes,
  values,    ///< The sign of a zero and the payload of a NaN are ignored.
  contents,  ///< So are order, zeros and precision beyond fp32: a transposed, padded or cast copy keeps it.
};

struct FingerprintJob {
  Elements values;
  std::int64_t count;
  Likeness likeness;
  std::uint64_t* sum;
};

WARPVET_PORTABLE std::uint64_t fingerprint_term(const FingerprintJob& job, std::int64_t index) {
  if (job.likeness == Likeness::bytes) return random_bits(job.values.bits(index), index);
  const auto value = static_cast<float>(job.values[index]);
  const std::uint32_t bits = value != value ? 0x7FC00000U : bit_cast<std::uint32_t>(value);
  if (job.likeness == Likeness::contents) return value == 0 ? 0 : scramble(bits);
  const bool is_wide = job.values.type == DType::f64 && value == value;
  return random_bits(job.values[index] == 0 ? 0 : is_wide ? job.values.bits(index) : bits, index);
}

}  // namespace warpvet::core
