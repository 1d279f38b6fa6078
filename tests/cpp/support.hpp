#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "core/tensor.hpp"

namespace warpvet::testing {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInf = std::numeric_limits<float>::infinity();

template <class T>
core::Tensor tensor_of(core::DType dtype, const std::vector<T>& values) {
  core::Tensor tensor = core::Tensor::allocate(dtype, {std::ssize(values)});
  std::ranges::copy(values, static_cast<T*>(tensor.storage->data()));
  return tensor;
}

inline core::Tensor floats(const std::vector<float>& values) { return tensor_of(core::DType::f32, values); }

}  // namespace warpvet::testing
