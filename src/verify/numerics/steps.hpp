// The types that a quantiser rounds to. Their values lie so far apart that each element is right or wrong by itself.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

namespace warpvet::verify {

/// The distance between neighbouring values.
struct Steps {
  double relative;  ///< At most this share of a value,
  double least;     ///< or this, near zero.

  double at(double magnitude) const { return std::max(relative * magnitude, least); }
};

/// `dtype` is PyTorch's name. An int8 result counts only if the reference `quantises`, since it may be an index.
inline std::optional<Steps> steps_of(std::string_view dtype, bool quantises) {
  if (dtype.starts_with("float8_e4m3")) return Steps{0x1p-3, 0x1p-9};
  if (dtype.starts_with("float8_e5m2")) return Steps{0x1p-2, 0x1p-16};
  if (dtype.starts_with("float8_e8m0")) return Steps{1, 0};
  if (dtype == "int8" && quantises) return Steps{0, 1};
  return std::nullopt;
}

}  // namespace warpvet::verify
