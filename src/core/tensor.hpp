#pragma once

#include <memory>
#include <vector>

#include "core/dtype.hpp"
#include "core/launcher.hpp"

namespace warpvet::core {

using Shape = std::vector<std::int64_t>;

/// From this many elements on, a GPU's tensors stay on it.
inline constexpr std::int64_t kLargeTensor = std::int64_t{1} << 22;
inline constexpr std::int64_t kMaxTensorBytes = std::int64_t{64} << 30;
inline constexpr std::size_t kMaxRank = 32;

/// A dense row-major tensor. Copies share the bytes.
struct Tensor {
  DType dtype = DType::f32;
  Shape shape;
  std::shared_ptr<Storage> storage;

  /// Uninitialised, on the host if `device` is null.
  static Tensor allocate(DType dtype, Shape shape, Launcher* device = nullptr);

  std::int64_t count() const;
  std::size_t bytes() const { return static_cast<std::size_t>(count()) * size_of(dtype); }
  bool is_large() const { return count() >= kLargeTensor; }
  Launcher* device() const { return storage->device(); }
  Elements elements() const { return {storage->data(), dtype}; }
  double at(std::int64_t index) const;
  /// Itself, if it is there already.
  Tensor moved_to(Launcher* target) const;
};

/// Throws Malformed for a negative dimension, or for more than kMaxRank dimensions or kMaxTensorBytes.
std::size_t checked_bytes(DType dtype, const Shape& shape);

}  // namespace warpvet::core
