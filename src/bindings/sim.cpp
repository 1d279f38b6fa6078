// The simulator, for python/warpvet/sim. Addresses are the host's.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>

#include "bindings/convert.hpp"
#include "core/float_format.hpp"
#include "core/text.hpp"
#include "sim/module.hpp"
#include "sim/tensor_map.hpp"

namespace warpvet::bindings {
namespace {

using sim::u32;
using sim::u64;
using Size = std::array<u32, 3>;
/// Its address, size, name, whether it is poisoned, and its dtype.
using BufferFields = std::tuple<std::uintptr_t, std::size_t, std::string, bool, std::string>;

sim::Buffer buffer_of(const BufferFields& fields) {
  const auto& [address, size, name, is_poisoned, dtype] = fields;
  sim::Buffer buffer{std::bit_cast<void*>(address), size, name, is_poisoned};
  const auto* known = std::ranges::find(core::kDTypeNames, dtype);
  if (known != core::kDTypeNames.end()) buffer.dtype = static_cast<core::DType>(known - core::kDTypeNames.begin());
  return buffer;
}

nb::tuple launch(sim::Module& module, const std::string& kernel, Size grid, Size block, std::size_t shared,
                 const std::vector<nb::bytes>& arguments, const std::vector<BufferFields>& buffers,
                 const nb::dict& settings) {
  sim::Launch request{{grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, shared};
  for (const nb::bytes& argument : arguments) {
    const auto* first = static_cast<const std::byte*>(argument.data());
    request.arguments.emplace_back(first, first + argument.size());
  }
  std::ranges::transform(buffers, std::back_inserter(request.buffers), buffer_of);
  const auto read = [&]<class T>(const char* name, T& field) { field = nb::cast<T>(settings[name]); };
  read("seed", request.seed);
  read("poison", request.poison);
  read("warp_budget", request.warp_budget);
  read("budget", request.budget);
  read("threads", request.threads);
  read("trace_nan", request.trace_nan);
  read("trace_stores", request.trace_stores);
  read("trace_lines", request.trace_lines);
  read("is_sampled", request.is_sampled);
  read("is_cooperative", request.is_cooperative);
  const auto cluster = nb::cast<Size>(settings["cluster"]);
  request.cluster = {cluster[0], cluster[1], cluster[2]};
  request.check_interrupt = [] {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  const sim::Result result = [&] {
    const nb::gil_scoped_release released;
    return module.launch(kernel, std::move(request));
  }();
  // A file's name in the PTX need not be UTF-8.
  const auto text = [](const std::string& raw) { return to_python(core::Value(raw)); };
  nb::list stores;
  for (const sim::Store& one : result.stores)
    stores.append(nb::make_tuple(one.start, one.end, text(one.file), one.line));
  nb::list lines;
  for (const sim::LineUse& one : result.lines)
    lines.append(nb::make_tuple(text(one.file), one.line, one.ran, one.masks, one.branches));
  nb::list findings;
  for (const sim::Finding& one : result.findings) {
    findings.append(nb::make_tuple(name_of(one.problem), name_of(one.severity), text(one.message), text(one.file),
                                   one.line, one.ptx_line));
  }
  return nb::make_tuple(findings, result.finished, result.instructions, result.effort, result.forms, stores, lines);
}

nb::bytes read_variable(sim::Module& module, const std::string& name) {
  const std::span<std::byte> bytes = module.variable(name);
  return nb::bytes(bytes.data(), bytes.size());
}

void write_variable(sim::Module& module, const std::string& name, std::size_t offset, const nb::bytes& data) {
  const std::span<std::byte> bytes = module.variable(name);
  if (offset > bytes.size() || data.size() > bytes.size() - offset) {
    throw core::UsageError(
        core::cat(name, " has ", bytes.size(), " bytes, and ", data.size(), " cannot be written at byte ", offset));
  }
  std::copy_n(static_cast<const std::byte*>(data.data()), data.size(), bytes.subspan(offset).begin());
}

/// Innermost first, with the element numbered as tensormap.replace numbers it.
nb::bytes tensor_map(u64 address, const std::vector<u32>& sizes, const std::vector<u64>& strides,
                     const std::vector<u32>& box, u32 element, u32 swizzle, bool fills_nan) {
  sim::TensorMap map{.address = address,
                     .last_dimension = static_cast<u32>(sizes.size() - 1),
                     .element = element,
                     .swizzle = swizzle,
                     .fills_nan = fills_nan};
  if (sizes.empty() || sizes.size() > sim::TensorMap::kMostRank || box.size() != sizes.size() ||
      strides.size() + 1 != sizes.size()) {
    throw core::UsageError("a tensor map takes a tensor of 1 to 5 dimensions, and a box of as many");
  }
  std::ranges::copy(sizes, map.sizes.begin());
  std::ranges::copy(strides, map.strides.begin());
  std::ranges::copy(box, map.box.begin());
  if (const std::string flaw = map.flaw(); !flaw.empty())
    throw core::UsageError("a tensor map cannot be made: " + flaw);
  return nb::bytes(&map, sizeof map);
}

}  // namespace

void bind_sim(nb::module_& module) {
  const nb::exception<sim::Unsupported> unsupported(module, "Unsupported", PyExc_RuntimeError);
  const nb::exception<sim::TooLong> too_long(module, "TooLong", PyExc_RuntimeError);
  nb::class_<sim::Module>(module, "SimModule")
      .def(nb::init<std::string_view>())
      .def_prop_ro("target", &sim::Module::target)
      .def("kernels", &sim::Module::kernels)
      .def("required_block", &sim::Module::required_block)
      .def("parameters",
           [](const sim::Module& self, const std::string& kernel) {
             nb::list parameters;
             for (const sim::Parameter& one : self.parameters(kernel))
               parameters.append(nb::make_tuple(one.type, one.bytes));
             return parameters;
           })
      .def("address",
           [](const sim::Module& self, std::size_t index, std::uintptr_t buffer, std::uintptr_t pointer) {
             return self.address(index, {std::bit_cast<void*>(buffer)}, std::bit_cast<void*>(pointer));
           })
      .def("read_variable", read_variable)
      .def("write_variable", write_variable)
      .def("variable_address",
           [](sim::Module& self, const std::string& name) {
             return std::bit_cast<std::uintptr_t>(self.variable(name).data());
           })
      .def("variables",
           [](sim::Module& self) {
             nb::list places;
             for (const std::span<std::byte> bytes : self.variables())
               places.append(nb::make_tuple(std::bit_cast<std::uintptr_t>(bytes.data()), bytes.size()));
             return places;
           })
      .def("launch", launch);
  module.def("tensor_map", tensor_map);
}

}  // namespace warpvet::bindings
