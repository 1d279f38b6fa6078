// What the judge's process calls.
#include <nanobind/stl/string.h>

#include "bindings/convert.hpp"
#include "gpu/gpu.hpp"
#include "runner/check.hpp"
#include "verify/findings/verdict.hpp"
#include "verify/model/gate.hpp"
#include "verify/numerics/yardstick.hpp"

namespace warpvet::bindings {
namespace {

using core::Value;

/// The fork server, and the oracles of it that several checks use.
struct Workers {
  explicit Workers(int socket) : fork_server(core::Descriptor(socket)) {}

  runner::ForkServer fork_server;
  runner::SharedProblems problems;
};

nb::object check(Workers& workers, nb::handle request, nb::handle on_gate) {
  const auto check = core::decode<runner::CheckRequest>(from_python(request));
  runner::Host host{.open_gpu = gpu::launcher, .free_gpu_memory = gpu::free_memory};
  host.on_gate = [on_gate](std::string_view gate) {
    const nb::gil_scoped_acquire python;
    on_gate(std::string(gate));
  };
  host.check_interrupt = [last = std::chrono::steady_clock::now()]() mutable {
    const auto now = std::chrono::steady_clock::now();
    if (now - last < std::chrono::milliseconds(50)) return;
    last = now;
    const nb::gil_scoped_acquire python;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  Value report;
  {
    const nb::gil_scoped_release others_may_run;
    report = runner::run_check(workers.fork_server, workers.problems, check, host);
  }
  return to_python(report);
}

std::string verdict(int failures, int gates_in_error, bool undecidable, bool values_judged) {
  return std::string(core::name_of(verify::decide({failures, gates_in_error, undecidable, values_judged})));
}

/// A replay file's probe, with defaults for the fields that its release did not have.
nb::object complete_probe(nb::handle stored) {
  return to_python(core::encode(core::decode<verify::Probe>(from_python(stored), {.other_fields = true})));
}

nb::object gates() {
  Value::List list;
  for (const verify::Gate* gate : verify::all_gates()) {
    list.emplace_back(Value::Map{{"id", gate->id},
                                 {"title", gate->title},
                                 {"in_paper", gate->in_paper},
                                 {"tolerance_free", gate->tolerance_free},
                                 {"contract", gate->contract},
                                 {"method", gate->method},
                                 {"lowest_level", core::name_of(gate->lowest)}});
  }
  return to_python(list);
}

nb::object kinds() {
  Value::List list;
  for (const verify::KindInfo& kind : verify::all_kinds()) {
    list.emplace_back(Value::Map{{"name", kind.name},
                                 {"owner", kind.owner},
                                 {"warns", kind.is(verify::KindInfo::warns)},
                                 {"tolerance_free", !kind.is(verify::KindInfo::tolerance)},
                                 {"headline", kind.headline},
                                 {"help", kind.help}});
  }
  return to_python(list);
}

}  // namespace

void bind_judge(nb::module_& module) {
  nb::class_<Workers>(module, "ForkServer").def(nb::init<int>()).def("check", check).def("close", [](Workers& workers) {
    workers.fork_server.close();
  });
  module.def("try_guards",
             [](const std::string& folder) { return to_python(core::encode(runner::try_guards(folder))); });
  module.def("unjudged", [](const std::string& reason) {
    return to_python(encode(verify::Report{.undecidable = reason}, verify::Policy()));
  });
  module.def("verdict", verdict, nb::kw_only(), nb::arg("failures"), nb::arg("gates_in_error"), nb::arg("undecidable"),
             nb::arg("values_judged"));
  module.def("validate_policy", [](nb::handle names) {
    static_cast<void>(verify::Policy(core::decode<verify::PolicyNames>(from_python(names))));
  });
  module.def("complete_probe", complete_probe);
  module.attr("ALLOWED_MULTIPLE") = verify::kAllowedMultiple;
  module.def("gates", gates);
  module.def("kinds", kinds);
}

}  // namespace warpvet::bindings
