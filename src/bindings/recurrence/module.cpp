// The recurrences, for python/warpvet/ops. python/warpvet/_recurrence.pyi describes the arguments.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/recurrence/simulator_queue.hpp"
#include "core/error.hpp"
#include "recurrence/backends/cpu/cpu.hpp"
#include "recurrence/cuda/cuda.hpp"
#include "recurrence/images.hpp"
#include "recurrence/plan/dispatch.hpp"

namespace warpvet::bindings {
namespace {

namespace nb = nanobind;
using namespace recurrence;

using Sizes = std::vector<std::int64_t>;
using Described = std::optional<std::tuple<std::uintptr_t, std::uint8_t, Sizes, Sizes>>;
using Tensors = std::vector<Described>;
using Buffer = std::pair<std::uintptr_t, std::size_t>;

MaybeTensor tensor_of(const Described& described) {
  if (!described) return {};
  const auto& [address, dtype, shape, strides] = *described;
  return ops::Tensor{std::bit_cast<void*>(address), static_cast<ops::DType>(dtype), shape, strides};
}

template <class Group, std::size_t kCount>
Group group_of(const Tensors& tensors, const std::array<Field<Group>, kCount>& fields) {
  Group group;
  for (std::size_t at = 0; at < kCount; ++at) group.*fields[at].tensor = tensor_of(tensors.at(at));
  return group;
}

std::span<std::byte> span_of(Buffer buffer) { return {std::bit_cast<std::byte*>(buffer.first), buffer.second}; }

ops::Call call_of(const Tensors& inputs, const Tensors& tables, nb::handle settings) {
  const auto name = nb::cast<std::string>(settings.attr("member"));
  const auto member = std::ranges::find(kMembers, name, &MemberKinds::name) - kMembers.begin();
  ops::Call call{static_cast<ops::Member>(member), group_of(inputs, kInputFields), tensor_of(tables.at(0))};
  if (tables.size() > 1) {
    call.ssm_state_indices = tensor_of(tables.at(1));
    call.num_accepted_tokens = tensor_of(tables.at(2));
  }
  const auto read = [&]<class T>(const char* field, T& value) { value = nb::cast<T>(settings.attr(field)); };
  read("scale", call.options.scale);
  read("l2norm", call.options.l2norm);
  read("activate_gate", call.options.activate_gate);
  read("lower_bound", call.options.lower_bound);
  read("sigmoid_beta", call.options.sigmoid_beta);
  read("double_beta", call.options.double_beta);
  read("normalize", call.options.normalize);
  read("state_v_first", call.options.state_v_first);
  read("token_by_token", call.options.token_by_token);
  read("for_backward", call.options.for_backward);
  read("disable_recompute", call.options.disable_recompute);
  read("batch_invariant", call.options.batch_invariant);
  read("inplace_final_state", call.options.inplace_final_state);
  return call;
}

/// A call that has been checked.
class BoundCall {
 public:
  BoundCall(const Tensors& inputs, const Tensors& tables, nb::handle settings, std::optional<int> capability,
            Chunking chunking)
      : call_(call_of(inputs, tables, settings)) {
    if (capability) {
      dispatch_.emplace(call_, *capability, chunking);
    } else {
      outline(call_);
    }
  }
  BoundCall(const BoundCall&) = delete;
  BoundCall& operator=(const BoundCall&) = delete;

  auto saved_rates() const {
    const ByteRates rates = dispatch_ ? dispatch_->saved_rates() : ByteRates{};
    return std::tuple(rates.token, rates.sequence, rates.fixed, rates.capped_token, rates.cap);
  }

  std::string slow_because() const { return dispatch_ ? dispatch_->slow_because() : ""; }
  std::string warning() const { return dispatch_ ? dispatch_->warning() : ""; }

  void forward(const Tensors& outputs, Buffer saved, nb::handle place) const {
    const ops::Outputs out = group_of(outputs, kOutputFields);
    if (!dispatch_) return on_host(place, [&](unsigned threads) { cpu::forward(call_, out, threads); });
    on_queue(place, saved, dispatch_->workspace_bytes(out),
             [&](Queue& queue, ops::Memory memory) { dispatch_->forward(queue, out, memory); });
  }

  void backward(const Tensors& d_outputs, const Tensors& d_inputs, Buffer saved, nb::handle place) const {
    const ops::Outputs d_out = group_of(d_outputs, kOutputFields);
    const ops::Inputs d_in = group_of(d_inputs, kInputFields);
    if (!dispatch_) return on_host(place, [&](unsigned threads) { cpu::backward(call_, d_out, d_in, threads); });
    on_queue(place, saved, dispatch_->workspace_bytes(d_out, d_in),
             [&](Queue& queue, ops::Memory memory) { dispatch_->backward(queue, d_out, d_in, memory); });
  }

 private:
  static void on_host(nb::handle place, const auto& work) {
    const auto threads = nb::cast<unsigned>(place.attr("threads"));
    const nb::gil_scoped_release released;
    work(threads);
  }

  static void on_queue(nb::handle place, Buffer saved, std::size_t workspace_bytes, const auto& work) {
    const ops::Memory memory{span_of(saved), span_of(nb::cast<Buffer>(place.attr("workspace")(workspace_bytes)))};
    const auto stream = nb::cast<std::optional<std::pair<int, core::Stream>>>(place.attr("stream"));
    const nb::gil_scoped_release released;
    const std::unique_ptr<Queue> queue =
        stream ? cuda::open_queue(stream->first, stream->second) : std::make_unique<SimulatorQueue>(place);
    work(*queue, memory);
  }

  ops::Call call_;
  std::optional<Dispatch> dispatch_;
};

nb::bytes bytes_of(std::string_view data) { return nb::bytes(data.data(), data.size()); }

void raise_usage_error(const std::exception_ptr& error, void* type) {
  try {
    std::rethrow_exception(error);
  } catch (const core::UsageError& usage) {
    PyErr_SetString(static_cast<PyObject*>(type), usage.what());
  }
}

void bind(nb::module_& module) {
  nb::set_leak_warnings(false);
  nb::object usage_error = nb::module_::import_("warpvet._native").attr("UsageError");
  nb::register_exception_translator(raise_usage_error, usage_error.release().ptr());

  nb::enum_<Chunking>(module, "Chunking")
      .value("allowed", Chunking::allowed)
      .value("unproven", Chunking::unproven)
      .value("off", Chunking::off)
      .value("on_trial", Chunking::on_trial);
  nb::class_<BoundCall>(module, "Call")
      .def(nb::init<const Tensors&, const Tensors&, nb::handle, std::optional<int>, Chunking>(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg().none(), nb::arg())
      .def_prop_ro("saved_rates", &BoundCall::saved_rates)
      .def_prop_ro("slow_because", &BoundCall::slow_because)
      .def_prop_ro("warning", &BoundCall::warning)
      .def("forward", &BoundCall::forward)
      .def("backward", &BoundCall::backward);
  module.def("check_offsets",
             [](const Described& table, std::int64_t tokens) { read_offsets(tensor_of(table).value(), tokens); });
  module.def("compressed_ptx", [](std::string_view image) { return bytes_of(compressed_ptx(image)); });
  module.def("machine_code", [](std::string_view image) { return bytes_of(machine_code(image)); });
  module.def("describe_card", [](int ordinal) {
    const Card card = cuda::describe(ordinal);
    return std::pair(card.capability, card.identity);
  });
  module.def("approval_file", [](int capability, const std::string& identity) {
    return approval_file({capability, identity}).string();
  });
  module.def("awaits_self_test",
             [](int capability, const std::string& identity) { return awaits_self_test({capability, identity}); });
}

}  // namespace
}  // namespace warpvet::bindings

NB_MODULE(_recurrence, module) { warpvet::bindings::bind(module); }
