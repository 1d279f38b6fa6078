// Numbers and lists as people read them. GCC 12 has no <format>.
#pragma once

#include <sstream>
#include <string>
#include <vector>

#include "core/tensor.hpp"

namespace warpvet::core {

template <class... Parts>
std::string cat(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

std::string join(const std::vector<std::string>& parts, const std::string& separator = ", ");
std::string show_number(double number, int digits = 7);
std::string show_shape(const Shape& shape);
/// The coordinates of a flat index, as "[2, 0]"; empty for a scalar.
std::string show_index(std::int64_t index, const Shape& shape);
/// Every element of a small tensor, as nested lists.
std::string show_elements(const Tensor& tensor);

}  // namespace warpvet::core
