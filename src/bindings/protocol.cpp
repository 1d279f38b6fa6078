// Writes the Python classes of the protocol from the C++ lists of fields.
#include <nanobind/stl/string.h>

#include <set>

#include "bindings/convert.hpp"
#include "core/text.hpp"
#include "runner/check.hpp"

namespace warpvet::bindings {
namespace {

using core::cat;
using core::kIs;

class PythonWriter {
 public:
  /// The annotation for a type. Its definition, and those that it needs, are written on first use.
  template <class T>
  std::string annotation() {
    if constexpr (core::Record<T>) {
      if (defined_.insert(T::kTypeName).second) define_record<T>();
      return std::string(T::kTypeName);
    } else if constexpr (std::is_enum_v<T>) {
      const core::EnumNames& names = names_of(T{});
      const std::string values = core::join({names.values.begin(), names.values.end()}, "\", \"");
      if (defined_.insert(names.type).second) text += cat("\n\n", names.type, " = Literal[\"", values, "\"]\n");
      return std::string(names.type);
    } else if constexpr (kIs<T, std::optional>) {
      return annotation<typename T::value_type>() + " | None";
    } else if constexpr (kIs<T, std::vector>) {
      return cat("list[", annotation<typename T::value_type>(), "]");
    } else if constexpr (kIs<T, std::map>) {
      return cat("dict[str, ", annotation<typename T::mapped_type>(), "]");
    } else if constexpr (std::is_arithmetic_v<T>) {
      return std::is_same_v<T, bool> ? "bool" : std::is_integral_v<T> ? "int" : "float";
    } else {
      return std::is_same_v<T, core::Tensor> ? "Tensor" : std::is_same_v<T, core::Bytes> ? "bytes" : "str";
    }
  }

  template <class... Messages>
  void define_union(const char* name, const std::tuple<Messages...>& /*types*/) {
    const std::string members = core::join({annotation<Messages>()...}, " | ");
    text += cat("\n\n", name, " = ", members, "\n");
  }

  std::string text;

 private:
  template <class T>
  void define_record() {
    std::string body;
    const T defaults{};
    core::for_each_field(defaults, [&]<class Field>(std::string_view name, const Field& field) {
      const std::string type = annotation<Field>();
      body += cat("    ", name, ": ", type, default_of(field, type), "\n");
    });
    text += cat("\n\n@dataclass(kw_only=True, slots=True)\nclass ", T::kTypeName, ":\n",
                body.empty() ? "    pass\n" : body);
  }

  template <class Field>
  static std::string default_of(const Field& field, const std::string& type) {
    if constexpr (std::is_same_v<Field, core::Tensor>) {
      return "";
    } else if constexpr (core::Record<Field> || kIs<Field, std::vector> || kIs<Field, std::map>) {
      return cat(" = field(default_factory=", type.substr(0, type.find('[')), ")");
    } else {
      return cat(" = ", nb::repr(to_python(core::encode(field))).c_str());
    }
  }

  std::set<std::string_view> defined_;
};

std::string protocol_source() {
  PythonWriter writer;
  writer.text =
      "\"\"\"Written by `make protocol`. src/runner and src/verify/model define and describe each field.\"\"\"\n\n"
      "from dataclasses import dataclass, field\nfrom typing import Literal\n\nfrom warpvet._native import Tensor\n";
  writer.define_union("Request", runner::Requests{});
  writer.define_union("Reply", runner::Replies{});
  writer.annotation<runner::CheckRequest>();
  return writer.text;
}

}  // namespace

void bind_protocol(nb::module_& module) { module.def("protocol_source", protocol_source); }

}  // namespace warpvet::bindings
