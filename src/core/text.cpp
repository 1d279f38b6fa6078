#include "core/text.hpp"

#include <iomanip>

namespace warpvet::core {
namespace {

std::string show_from(const Tensor& tensor, std::size_t axis, std::int64_t& next) {
  if (axis == tensor.shape.size()) return show_number(tensor.at(next++));
  std::vector<std::string> items(tensor.shape[axis]);
  for (std::string& item : items) item = show_from(tensor, axis + 1, next);
  return "[" + join(items) + "]";
}

}  // namespace

std::string join(const std::vector<std::string>& parts, const std::string& separator) {
  std::string joined;
  for (const std::string& part : parts) joined += (&part == parts.data() ? "" : separator) + part;
  return joined;
}

std::string show_number(double number, int digits) {
  return std::isnan(number) ? "nan" : cat(std::setprecision(digits), number);
}

std::string show_shape(const Shape& shape) {
  std::vector<std::string> extents;
  for (const std::int64_t extent : shape) extents.push_back(std::to_string(extent));
  return "[" + join(extents) + "]";
}

std::string show_index(std::int64_t index, const Shape& shape) {
  Shape coordinates(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return shape.empty() ? "" : show_shape(coordinates);
}

std::string show_elements(const Tensor& tensor) {
  std::int64_t next = 0;
  return show_from(tensor, 0, next);
}

}  // namespace warpvet::core
