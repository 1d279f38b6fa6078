// What the judge's process calls.
#include <nanobind/stl/string.h>

#include <array>

#include "bindings/convert.hpp"
#include "core/shortage.hpp"
#include "gpu/gpu.hpp"
#include "runner/check.hpp"
#include "verify/gate.hpp"
#include "verify/yardstick.hpp"

namespace warpvet::bindings {
namespace {

using core::Value;

verify::Policy read_policy(const Value& options) {
  return verify::Policy(options["profile"].text(), options["allow"].texts(), options["deny"].texts(),
                        options["gates"].texts());
}

runner::Check read_check(const Value& request) {
  const Value& options = request["options"];
  constexpr auto kPurposes = std::to_array<std::string_view>({"judge", "time", "measure"});
  runner::Check check{.purpose = request["purpose"].named<runner::Check::Purpose>(kPurposes),
                      .problem = request["problem"],
                      .kernel = request["kernel"],
                      .problem_sight = runner::decode_sight(request["problem_sight"]),
                      .kernel_sight = runner::decode_sight(request["kernel_sight"]),
                      .folder = request["folder"].text(),
                      .build_folder = request["build_folder"].text(),
                      .timeout = options["timeout"].number(),
                      .memory_limit = static_cast<std::int64_t>(options["memory"].number() * (1 << 30)),
                      .timed_calls = static_cast<int>(options["time"].integer()),
                      .profile = request["profile"].flag(),
                      .options = {read_policy(options), options["seed"].integer(), options["fail_fast"].flag(),
                                  request["thorough"].flag()},
                      .open_gpu = gpu::launcher,
                      .free_gpu_memory = gpu::free_memory};
  if (const Value& replay = request["replay"]; !replay.is_null()) {
    check.replay = {verify::gate_named(replay["gate"].text()).id, verify::decode_probe(replay["probe"])};
  }
  return check;
}

nb::object check(runner::Nursery& nursery, nb::handle request, nb::handle on_gate) {
  const Value fields = from_python(request);
  runner::Check check = read_check(fields);
  check.options.on_gate = [on_gate](std::string_view gate) {
    const nb::gil_scoped_acquire python;
    on_gate(std::string(gate));
  };
  const auto started = std::chrono::steady_clock::now();
  const Value& limit = fields["time_limit"];
  check.check_interrupt = [&, last = started]() mutable {
    const auto now = std::chrono::steady_clock::now();
    if (!limit.is_null() && std::chrono::duration<double>(now - started).count() > limit.number()) {
      throw core::OutOfTime("the time limit has passed");
    }
    if (now - last < std::chrono::milliseconds(50)) return;
    last = now;
    const nb::gil_scoped_acquire python;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  Value report;
  {
    const nb::gil_scoped_release others_may_run;
    report = runner::run_check(nursery, check);
  }
  return to_python(report);
}

nb::object gates() {
  Value::List list;
  for (const verify::Gate* gate : verify::all_gates()) {
    list.emplace_back(Value::Map{{"id", gate->id},
                                 {"title", gate->title},
                                 {"in_paper", gate->in_paper},
                                 {"tolerance_free", gate->tolerance_free},
                                 {"contract", gate->contract},
                                 {"method", gate->method}});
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
  nb::class_<runner::Nursery>(module, "Nursery")
      .def("__init__",
           [](runner::Nursery* self, int socket) { new (self) runner::Nursery(runner::Descriptor(socket)); })
      .def("check", check)
      .def("close", &runner::Nursery::close);
  module.def("try_guards", [](const std::string& folder) { return to_python(runner::try_guards(folder)); });
  module.def("unjudged", [](const std::string& reason) {
    return to_python(encode(verify::Report{.undecidable = reason}, verify::Policy()));
  });
  module.def("validate_policy", [](nb::handle options) { read_policy(from_python(options)); });
  module.def("validate_probe", [](nb::handle probe) { verify::decode_probe(from_python(probe)); });
  module.attr("ALLOWED_MULTIPLE") = verify::kAllowedMultiple;
  module.def("gates", gates);
  module.def("kinds", kinds);
}

}  // namespace warpvet::bindings
