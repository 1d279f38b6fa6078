#pragma once

#include <nanobind/nanobind.h>

#include "core/value.hpp"

namespace warpvet::bindings {

namespace nb = nanobind;

core::Value from_python(nb::handle object);
nb::object to_python(const core::Value& value);

void bind_judge(nb::module_& module);
void bind_protocol(nb::module_& module);
void bind_sim(nb::module_& module);
void bind_worker(nb::module_& module);

}  // namespace warpvet::bindings
