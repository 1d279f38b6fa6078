// The values that probes are made of. Replay files name these patterns, so their values must never change.
#pragma once

#include <array>
#include <string_view>

#include "core/random.hpp"

namespace warpvet::core {

enum class Pattern : std::uint8_t {
  native,      ///< Whatever the problem draws. The worker turns it into `uniform` or `normal`.
  uniform,     ///< offset + scale * U[0, 1)
  normal,      ///< offset + scale * N(0, 1)
  constant,    ///< offset
  uneven,      ///< Normal, times a magnitude from 1e-3 to 1e3 that each row draws.
  ramp,        ///< Normal plus a trend along the whole tensor, so that no part stands for the rest.
  integers,    ///< -3 to 3: ties, exact zeros and the edges of clamps.
  cancel,      ///< 1, scale, -1, scale, ... along the axis.
  half_total,  ///< offset, then scale again and again, then -offset, along the axis.
  halves,      ///< Small multiples of 1/2, 1/4, ... 1/1024. Each 16th is `offset`, and so sets a quantiser's scale.
};

inline constexpr std::array<std::string_view, 10> kPatternNames = {
    "native", "uniform", "normal", "constant", "uneven", "ramp", "integers", "cancel", "half_total", "halves"};

struct FillJob {
  float* out;
  std::int64_t count;
  std::int64_t axis_length;  ///< Of the axis that the pattern runs along.
  std::int64_t axis_stride;
  std::uint64_t stream;
  Pattern pattern;
  double scale;
  double offset;
};

WARPVET_PORTABLE float fill_value(const FillJob& job, std::int64_t index) {
  const std::uint64_t bits = random_bits(job.stream, index);
  double unit = 0;
  switch (job.pattern) {
    case Pattern::native:
    case Pattern::uniform:
      unit = uniform(bits);
      break;
    case Pattern::normal:
      unit = normal(bits);
      break;
    case Pattern::constant:
      break;
    case Pattern::uneven:
      unit = normal(bits) * exp2f(20 * uniform(random_bits(~job.stream, index / job.axis_length)) - 10);
      break;
    case Pattern::ramp:
      unit = normal(bits) + 8 * static_cast<double>(index) / static_cast<double>(job.count) - 2;
      break;
    case Pattern::integers:
      unit = static_cast<double>(bits % 7) - 3;
      break;
    case Pattern::halves:
      if (index % 16 == 0) return static_cast<float>(job.offset);
      return static_cast<float>(static_cast<int>(bits % 27) - 13) / static_cast<float>(2 << (bits >> 32) % 10);
    case Pattern::cancel: {
      const std::int64_t place = index / job.axis_stride % job.axis_length;
      return static_cast<float>(place % 2 == 1 ? job.scale : place % 4 == 0 ? 1.0 : -1.0);
    }
    case Pattern::half_total: {
      const std::int64_t place = index / job.axis_stride % job.axis_length;
      return static_cast<float>(place == 0 ? job.offset : place == job.axis_length - 1 ? -job.offset : job.scale);
    }
  }
  return static_cast<float>(job.offset + job.scale * unit);
}

}  // namespace warpvet::core
