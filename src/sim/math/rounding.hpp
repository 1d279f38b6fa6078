#pragma once

#include <xmmintrin.h>

#include <cstdint>

namespace warpvet::sim {

/// The first four are numbered as the host's control register numbers them.
enum class Rounding : std::uint8_t { nearest, down, up, zero, away };

/// Sets how the host rounds, and turns off any flushing of subnormals that the caller had on.
class RoundingScope {
 public:
  explicit RoundingScope(Rounding rounding) : saved_(_mm_getcsr()) {
    set(kMasked | static_cast<unsigned>(rounding) << 13);
  }
  RoundingScope(const RoundingScope&) = delete;
  RoundingScope& operator=(const RoundingScope&) = delete;
  ~RoundingScope() { set(saved_); }

 private:
  static constexpr unsigned kMasked = 0x1F80;

  /// The clobber keeps the loads and stores of the arithmetic, and so the arithmetic, inside the scope.
  static void set(unsigned control) { asm volatile("ldmxcsr %0" : : "m"(control) : "memory"); }

  unsigned saved_;
};

}  // namespace warpvet::sim
