#include "core/fields.hpp"

#include "core/fill.hpp"
#include "core/float_format.hpp"
#include "core/text.hpp"

namespace warpvet::core {

std::vector<std::string_view> split_names(std::string_view list) {
  std::vector<std::string_view> names;
  for (std::size_t start = 0; (start = list.find_first_not_of(", ", start)) != std::string_view::npos;) {
    names.push_back(list.substr(start, list.find_first_of(", ", start) - start));
    start += names.back().size();
  }
  return names;
}

const EnumNames& names_of(DType /*any*/) {
  static const EnumNames names{"DType", {kDTypeNames.begin(), kDTypeNames.end()}};
  return names;
}

const EnumNames& names_of(Pattern /*any*/) {
  static const EnumNames names{"Pattern", {kPatternNames.begin(), kPatternNames.end()}};
  return names;
}

void require_keys(const Value::Map& map, std::span<const std::string_view> names, std::string_view type) {
  for (const auto& [key, item] : map) {
    if (std::ranges::count(names, key) == 0) throw Malformed(cat(type, " has no field '", key.substr(0, 40), "'"));
  }
  for (const std::string_view name : names) {
    const auto count = std::ranges::count(map, name, &Value::Map::value_type::first);
    if (count != 1) throw Malformed(cat(type, count == 0 ? " lacks" : " repeats", " its field '", name, "'"));
  }
}

}  // namespace warpvet::core
