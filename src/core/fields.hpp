// Structures that travel as Values. Each lists its fields once, and its writer, its reader and its Python class all
// come from that list.
#pragma once

#include <optional>
#include <tuple>
#include <utility>

#include "core/value.hpp"

/// Goes at the end of a structure, and names every field. One that is left out does not compile.
/// If the structure has a `check()`, the reader calls it, and it may throw Malformed.
#define WARPVET_FIELDS(Type, ...)                               \
  static constexpr std::string_view kTypeName = #Type;          \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }               \
  auto fields() const { return std::tie(__VA_ARGS__); }         \
  __VA_OPT__(static void require_every_field(const Type& whole) { [[maybe_unused]] const auto& [__VA_ARGS__] = whole; })

/// Declares an enumeration that travels by the names of its enumerators.
#define WARPVET_ENUM(Type, ...)                                                                       \
  enum class Type : std::uint8_t { __VA_ARGS__ };                                                     \
  inline const ::warpvet::core::EnumNames& names_of(Type /*any*/) {                                   \
    static const ::warpvet::core::EnumNames names{#Type, ::warpvet::core::split_names(#__VA_ARGS__)}; \
    return names;                                                                                     \
  }

namespace warpvet::core {

struct EnumNames {
  std::string_view type;
  std::vector<std::string_view> values;  ///< In the order of the enumerators.
};

/// "a, b" becomes {"a", "b"}.
std::vector<std::string_view> split_names(std::string_view list);

enum class Pattern : std::uint8_t;
const EnumNames& names_of(DType any);
const EnumNames& names_of(Pattern any);

template <class Enum>
std::string_view name_of(Enum value) {
  return names_of(value).values[static_cast<std::size_t>(value)];
}

template <class T>
concept Record = requires { T::kFieldNames; };

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Parts>
inline constexpr bool kIs<Template<Parts...>, Template> = true;

template <Record T>
const std::vector<std::string_view>& field_names() {
  static const std::vector<std::string_view> names = split_names(T::kFieldNames);
  return names;
}

/// Calls `visit(name, field)` for each field, in order.
template <class T, class Visit>
void for_each_field(T& record, Visit visit) {
  [[maybe_unused]] auto name = field_names<std::remove_const_t<T>>().begin();
  std::apply([&](auto&... field) { (visit(*name++, field), ...); }, record.fields());
}

template <class T>
Value encode(const T& given) {
  if constexpr (Record<T>) {
    Value::Map map;
    for_each_field(given, [&](std::string_view name, const auto& field) { map.emplace_back(name, encode(field)); });
    return map;
  } else if constexpr (std::is_enum_v<T>) {
    return name_of(given);
  } else if constexpr (kIs<T, std::optional>) {
    return given ? encode(*given) : Value();
  } else if constexpr (kIs<T, std::vector>) {
    Value::List list;
    for (const auto& item : given) list.push_back(encode(item));
    return list;
  } else {
    return given;
  }
}

struct Reading {
  /// For a stored file, which another version wrote. Otherwise an unknown or a missing field is an error.
  bool other_fields = false;
  /// Longer text is cut short.
  std::size_t longest_text = std::string::npos;
};

/// Throws Malformed unless the map has exactly these keys.
void require_keys(const Value::Map& map, std::span<const std::string_view> names, std::string_view type);

/// Throws Malformed.
template <class T>
T decode(const Value& value, Reading reading = {}) {
  if constexpr (Record<T>) {
    const auto& map = value.as<Value::Map>();
    if (!reading.other_fields) require_keys(map, field_names<T>(), T::kTypeName);
    T record{};
    for_each_field(record, [&]<class Field>(std::string_view name, Field& field) {
      const auto found = std::ranges::find(map, name, &Value::Map::value_type::first);
      if (found != map.end()) field = decode<Field>(found->second, reading);
    });
    if constexpr (requires { record.check(); }) record.check();
    return record;
  } else if constexpr (std::is_enum_v<T>) {
    return Value(value.as<std::string>()).named<T>(names_of(T{}).values);
  } else if constexpr (kIs<T, std::optional>) {
    return value.is_null() ? T() : T(decode<typename T::value_type>(value, reading));
  } else if constexpr (kIs<T, std::vector>) {
    T items;
    for (const Value& item : value.as<Value::List>()) items.push_back(decode<typename T::value_type>(item, reading));
    return items;
  } else if constexpr (kIs<T, std::map>) {
    T items;
    for (const auto& [key, item] : value.as<Value::Map>()) items[key] = decode<typename T::mapped_type>(item, reading);
    return items;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return value.as<T>().substr(0, reading.longest_text);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::holds_alternative<std::int64_t>(value.held()) ? value.number() : value.as<double>();
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    const std::int64_t number = value.as<std::int64_t>();
    // A fingerprint uses all 64 bits, and travels as the signed number that has the same ones.
    if (sizeof(T) < sizeof number && !std::in_range<T>(number)) throw Malformed("a number is out of range");
    return static_cast<T>(number);
  } else {
    return value.as<T>();
  }
}

}  // namespace warpvet::core
