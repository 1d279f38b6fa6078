// A tensor of any dtype and strides, as kernels take it. Compiled for the host and for the GPU.
#pragma once

#include "core/dtype.hpp"

namespace warpvet::recurrence {

/// Dimensions that the tensor lacks come last. It is absent if `data` is null.
struct View {
  void* data = nullptr;
  core::DType dtype = core::DType::f32;
  std::int64_t strides[4] = {};

  WARPVET_PORTABLE std::int64_t index(std::int64_t batch, std::int64_t token = 0, std::int64_t head = 0,
                                      std::int64_t channel = 0) const {
    return batch * strides[0] + token * strides[1] + head * strides[2] + channel * strides[3];
  }

  /// Of a table in int32 or int64.
  WARPVET_PORTABLE std::int64_t integer(std::int64_t at) const {
    const core::Elements table{data, dtype};
    return dtype == core::DType::i64 ? table.as<std::int64_t>(at) : table.as<std::int32_t>(at);
  }
};

}  // namespace warpvet::recurrence
