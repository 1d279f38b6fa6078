// Arithmetic on short dense vectors, in a fixed order.
#pragma once

#include <array>
#include <cstddef>
#include <numeric>

namespace warpvet::recurrence::cpu {

/// Separate sums let the compiler vectorise without reordering.
template <class Real>
Real dot(const Real* a, const Real* b, std::size_t size) {
  constexpr std::size_t kLanes = 8;
  std::array<Real, kLanes> sums{};
  std::size_t at = 0;
  for (; at + kLanes <= size; at += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) sums[lane] += a[at + lane] * b[at + lane];
  }
  for (; at < size; ++at) sums[0] += a[at] * b[at];
  return std::accumulate(sums.begin(), sums.end(), Real{0});
}

template <class Real>
void add_scaled(Real* to, Real factor, const Real* from, std::size_t size) {
  for (std::size_t at = 0; at < size; ++at) to[at] += factor * from[at];
}

template <class Real>
void scale(Real* values, Real factor, std::size_t size) {
  for (std::size_t at = 0; at < size; ++at) values[at] *= factor;
}

}  // namespace warpvet::recurrence::cpu
