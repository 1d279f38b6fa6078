#include "bindings/convert.hpp"

namespace warpvet::bindings {
namespace {

using core::Value;

std::string utf8(nb::handle text) {
  // A kernel's messages may hold lone surrogates.
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

struct ToPython {
  nb::object operator()(std::monostate /*null*/) const { return nb::none(); }
  nb::object operator()(const auto& other) const { return nb::cast(other, nb::rv_policy::copy); }
  nb::object operator()(const std::string& text) const {
    return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
  }
  nb::object operator()(const core::Bytes& bytes) const { return nb::bytes(bytes.data.data(), bytes.data.size()); }
  nb::object operator()(const Value::List& items) const {
    nb::list list;
    for (const Value& item : items) list.append(to_python(item));
    return list;
  }
  nb::object operator()(const Value::Map& items) const {
    nb::dict dict;
    for (const auto& [key, item] : items) dict[(*this)(key)] = to_python(item);
    return dict;
  }
};

}  // namespace

Value from_python(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
  if (nb::isinstance<nb::int_>(object)) {
    std::int64_t whole = 0;
    if (!nb::try_cast(object, whole)) throw core::Malformed("an integer does not fit 64 bits");
    return whole;
  }
  if (nb::isinstance<nb::float_>(object)) return nb::cast<double>(object);
  if (nb::isinstance<nb::str>(object)) return utf8(object);
  if (nb::isinstance<nb::bytes>(object)) {
    const auto bytes = nb::borrow<nb::bytes>(object);
    return core::Bytes{{bytes.c_str(), bytes.size()}};
  }
  if (nb::isinstance<core::Tensor>(object)) return nb::cast<core::Tensor>(object);
  if (nb::isinstance<nb::dict>(object)) {
    Value::Map map;
    for (const auto& [key, item] : nb::borrow<nb::dict>(object)) map.emplace_back(utf8(key), from_python(item));
    return map;
  }
  if (nb::hasattr(object, "__dataclass_fields__")) {
    Value::Map map;
    for (const nb::handle name : object.attr("__dataclass_fields__"))
      map.emplace_back(utf8(name), from_python(object.attr(name)));
    return map;
  }
  Value::List list;
  for (const nb::handle item : object) list.push_back(from_python(item));
  return list;
}

nb::object to_python(const Value& value) { return std::visit(ToPython{}, value.held()); }

}  // namespace warpvet::bindings
