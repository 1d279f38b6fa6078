// Cuts one of the caller's buffers into pieces.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace warpvet::recurrence {

class Arena {
 public:
  static constexpr std::size_t kAlignment = 256;

  /// With no buffer it only counts, and its pieces are addresses that must not be used.
  explicit Arena(void* buffer = nullptr) : start_(buffer ? std::bit_cast<std::uintptr_t>(buffer) : kAlignment) {}

  template <class T = std::byte>
  T* take(std::size_t count) {
    const std::uintptr_t piece = start_ + used_;
    used_ += (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
    return std::bit_cast<T*>(piece);
  }

  std::size_t used() const { return used_; }

 private:
  std::uintptr_t start_;
  std::size_t used_ = 0;
};

}  // namespace warpvet::recurrence
