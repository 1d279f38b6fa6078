#include "core/value.hpp"

namespace warpvet::core {

const Value& Value::operator[](std::string_view key) const {
  static const Value null;
  for (const auto& [name, value] : map()) {
    if (name == key) return value;
  }
  return null;
}

double Value::number(double fallback) const {
  if (const auto* whole = std::get_if<std::int64_t>(&held_)) return static_cast<double>(*whole);
  return is_null() ? fallback : as<double>();
}

const Value::List& Value::list() const {
  static const List empty;
  return is_null() ? empty : as<List>();
}

const Value::Map& Value::map() const {
  static const Map empty;
  return is_null() ? empty : as<Map>();
}

std::vector<std::string> Value::texts() const {
  std::vector<std::string> texts;
  for (const Value& item : list()) texts.push_back(item.text());
  return texts;
}

}  // namespace warpvet::core
