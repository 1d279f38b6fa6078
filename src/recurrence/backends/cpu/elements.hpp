// Moves numbers between the caller's tensors and dense vectors.
#pragma once

#include <bit>
#include <vector>

#include "recurrence/view.hpp"

namespace warpvet::recurrence::cpu {

// Both round to nearest, and ties to even.
inline std::uint16_t to_bf16(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline std::uint16_t to_f16(float value) {
  if (std::isnan(value)) return 0x7E00;
  const std::uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (size >= 65520) return sign | 0x7C00;
  if (size < 0x1p-14F) return sign | static_cast<std::uint32_t>(std::nearbyint(size * 0x1p24F));
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(size) - ((127U - 15U) << 23);
  return sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13;
}

inline double load(const View& view, std::int64_t index) { return core::Elements{view.data, view.dtype}[index]; }

inline void store(const View& view, std::int64_t index, double value) {
  const auto narrow = static_cast<float>(value);
  if (view.dtype == core::DType::f64) {
    static_cast<double*>(view.data)[index] = value;
  } else if (view.dtype == core::DType::f32) {
    static_cast<float*>(view.data)[index] = narrow;
  } else {
    static_cast<std::uint16_t*>(view.data)[index] = view.dtype == core::DType::f16 ? to_f16(narrow) : to_bf16(narrow);
  }
}

/// A matrix within a tensor. Where the tensor is absent, it reads as zeros and is not written.
struct Matrix {
  View view;
  std::int64_t start, row_stride, column_stride;
  std::int64_t rows, columns;

  template <class Real>
  std::vector<Real> read() const {
    std::vector<Real> values(rows * columns);
    each([&](std::int64_t dense, std::int64_t index) { values[dense] = static_cast<Real>(load(view, index)); });
    return values;
  }

  template <class Real>
  void write(const std::vector<Real>& values) const {
    each([&](std::int64_t dense, std::int64_t index) { store(view, index, values[dense]); });
  }

  void clear() const {
    each([&](std::int64_t, std::int64_t index) { store(view, index, 0); });
  }

 private:
  void each(const auto& visit) const {
    if (view.data == nullptr) return;
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column)
        visit(row * columns + column, start + row * row_stride + column * column_stride);
    }
  }
};

}  // namespace warpvet::recurrence::cpu
