// A JSON-like tree that can also hold bytes and tensors. Messages, probes and reports travel as Values.
#pragma once

#include <algorithm>
#include <concepts>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/error.hpp"
#include "core/tensor.hpp"

namespace warpvet::core {

struct Bytes {
  std::string data;
};

class Value {
 public:
  using List = std::vector<Value>;
  using Map = std::vector<std::pair<std::string, Value>>;  // Keeps its order, for readable reports.
  using Variant = std::variant<std::monostate, bool, std::int64_t, double, std::string, Bytes, Tensor, List, Map>;

  Value() = default;
  Value(bool flag) : held_(flag) {}
  template <std::integral T>
  Value(T number) : held_(static_cast<std::int64_t>(number)) {}
  Value(double number) : held_(number) {}
  Value(std::string text) : held_(std::move(text)) {}
  Value(std::string_view text) : held_(std::string(text)) {}
  Value(const char* text) : held_(std::string(text)) {}
  Value(Bytes bytes) : held_(std::move(bytes)) {}
  Value(Tensor tensor) : held_(std::move(tensor)) {}
  Value(List list) : held_(std::move(list)) {}
  Value(Map map) : held_(std::move(map)) {}
  template <class T>
  Value(const std::vector<T>& items) : held_(List(items.begin(), items.end())) {}
  template <class T>
  Value(const std::map<std::string, T>& items) : held_(Map(items.begin(), items.end())) {}

  const Variant& held() const { return held_; }
  bool is_null() const { return std::holds_alternative<std::monostate>(held_); }

  /// Throws Malformed if it holds another type.
  template <class T>
  const T& as() const {
    if (const T* held = std::get_if<T>(&held_)) return *held;
    throw Malformed("a field has the wrong type");
  }

  /// A field of a map; null if it is absent.
  const Value& operator[](std::string_view key) const;

  // In each of these, null reads as the fallback or as empty.
  bool flag(bool fallback = false) const { return is_null() ? fallback : as<bool>(); }
  std::int64_t integer(std::int64_t fallback = 0) const { return is_null() ? fallback : as<std::int64_t>(); }
  double number(double fallback = 0) const;
  std::string text() const { return is_null() ? std::string() : as<std::string>(); }
  const List& list() const;
  const Map& map() const;
  std::vector<std::string> texts() const;

  /// The enumerator that this text names; the first one if it is null.
  template <class Enum>
  Enum named(std::span<const std::string_view> names) const {
    if (is_null()) return Enum{};
    const auto found = std::ranges::find(names, as<std::string>());
    if (found == names.end()) throw Malformed("unknown name '" + as<std::string>().substr(0, 40) + "'");
    return static_cast<Enum>(found - names.begin());
  }

 private:
  Variant held_;
};

template <class Enum>
std::string_view name_of(Enum value, std::span<const std::string_view> names) {
  return names[static_cast<std::size_t>(value)];
}

}  // namespace warpvet::core
