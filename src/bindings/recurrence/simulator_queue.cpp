#include "bindings/recurrence/simulator_queue.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <bit>
#include <cstring>

#include "core/float_format.hpp"

namespace warpvet::bindings {

namespace nb = nanobind;

int SimulatorQueue::multiprocessors() const {
  const nb::gil_scoped_acquire held;
  return nb::cast<int>(simulator_.attr("multiprocessors"));
}

recurrence::TensorMap SimulatorQueue::map(const recurrence::TensorMapping& mapping) {
  const nb::gil_scoped_acquire held;
  const auto encoded = nb::cast<nb::bytes>(simulator_.attr("map")(std::bit_cast<std::uintptr_t>(mapping.data),
                                                                  core::kDTypeNames.at(static_cast<int>(mapping.dtype)),
                                                                  mapping.sizes, mapping.byte_strides, mapping.box));
  recurrence::TensorMap map{};
  if (encoded.size() != sizeof map) throw std::logic_error("a tensor map has 128 bytes");
  std::memcpy(&map, encoded.data(), sizeof map);
  return map;
}

void SimulatorQueue::submit(const recurrence::KernelCall& call, const void* argument, std::size_t bytes) {
  const nb::gil_scoped_acquire held;
  simulator_.attr("launch")(call.image, call.kernel, nb::make_tuple(call.grid.x, call.grid.y, call.grid.z),
                            call.threads, call.shared_bytes, nb::bytes(argument, bytes));
}

}  // namespace warpvet::bindings
