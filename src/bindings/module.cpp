#include "bindings/convert.hpp"

NB_MODULE(_native, module) {
  using namespace warpvet;
  nanobind::set_leak_warnings(false);
  const nanobind::exception<core::UsageError> usage(module, "UsageError", PyExc_ValueError);
  const nanobind::exception<core::Malformed> malformed(module, "Malformed", PyExc_ValueError);
  const nanobind::exception<core::CannotJudge> cannot_judge(module, "CannotJudge", PyExc_RuntimeError);
  bindings::bind_judge(module);
  bindings::bind_protocol(module);
  bindings::bind_sim(module);
  bindings::bind_worker(module);
}
