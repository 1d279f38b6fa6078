// Counter-based random numbers: element i of a stream needs no other element, so a GPU can make it.
#pragma once

#include "core/dtype.hpp"

namespace warpvet::core {

/// The SplitMix64 finaliser. It maps zero to zero.
WARPVET_PORTABLE std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
  return x ^ (x >> 31);
}

WARPVET_PORTABLE std::uint64_t random_bits(std::uint64_t stream, std::uint64_t index) {
  return scramble(scramble(stream + 1) + (index + 1) * 0x9E3779B97F4A7C15ULL);
}

/// In [0, 1), on the same grid of 2^-24 as torch.rand.
WARPVET_PORTABLE float uniform(std::uint64_t bits) { return static_cast<float>(bits >> 40) * 0x1p-24F; }

WARPVET_PORTABLE float normal(std::uint64_t bits) {
  // Half a step off zero, so that no draw is exactly zero.
  const float height = (static_cast<float>(bits >> 41) + 0.5F) * 0x1p-23F;
  return sqrtf(-2.0F * logf(height)) * cosf(6.2831853F * uniform(bits << 24));
}

}  // namespace warpvet::core
