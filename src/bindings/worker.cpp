// What a worker's process calls. An ordinal below zero means the host.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "bindings/convert.hpp"
#include "core/float_format.hpp"
#include "core/jobs.hpp"
#include "gpu/gpu.hpp"
#include "runner/process/fork_server.hpp"

// PyTorch's pluggable allocator finds these two by name.
extern "C" [[gnu::visibility("default")]] void* warpvet_allocate(std::size_t bytes, int ordinal, void* stream) {
  return warpvet::gpu::heap_allocate(ordinal, bytes, std::bit_cast<warpvet::core::Stream>(stream));
}

extern "C" [[gnu::visibility("default")]] void warpvet_free(void* address, std::size_t /*bytes*/, int ordinal,
                                                            void* /*stream*/) {
  warpvet::gpu::heap_free(ordinal, address);
}

namespace warpvet::bindings {
namespace {

using core::Tensor;
using core::Value;
using Address = std::uintptr_t;

core::Launcher* launcher(int ordinal) { return ordinal < 0 ? nullptr : &gpu::launcher(ordinal); }
constexpr std::array<std::string_view, 3> kLikenesses = {"bytes", "values", "contents"};

core::DType dtype_named(const std::string& name) { return Value(name).named<core::DType>(core::kDTypeNames); }

void bind_tensor(nb::module_& module) {
  const auto bytes = [](const Tensor& self, int ordinal) {
    const nb::capsule owner(new Tensor(self), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
    const bool host = self.device() == nullptr;
    return nb::ndarray<nb::pytorch, std::uint8_t>(
        self.storage->data(), {self.bytes()}, owner, {}, nb::dtype<std::uint8_t>(),
        host ? nb::device::cpu::value : nb::device::cuda::value, host ? 0 : ordinal);
  };
  nb::class_<Tensor>(module, "Tensor")
      .def("__init__",
           [](Tensor* self, const std::string& dtype, core::Shape shape, int ordinal) {
             new (self) Tensor(Tensor::allocate(dtype_named(dtype), std::move(shape), launcher(ordinal)));
           })
      .def_ro("shape", &Tensor::shape)
      .def_prop_ro("dtype", [](const Tensor& self) { return std::string(name_of(self.dtype, core::kDTypeNames)); })
      .def("bytes", bytes);
  module.attr("LARGE_TENSOR") = core::kLargeTensor;
}

void bind_process(nb::module_& module) {
  module.def("serve_forks", [](int socket) -> std::optional<std::pair<int, std::string>> {
    PyOS_BeforeFork();
    auto new_worker = runner::serve_forks(core::Descriptor(socket));
    if (!new_worker) {
      PyOS_AfterFork_Parent();
      return std::nullopt;
    }
    PyOS_AfterFork_Child();
    return std::pair(new_worker->channel.release(), new_worker->folder);
  });

  struct WorkerChannel {
    runner::Channel channel;
    int ordinal = -1;
  };
  nb::class_<WorkerChannel>(module, "Channel")
      .def("__init__",
           [](WorkerChannel* self, int socket) {
             const auto device = [self]() -> core::Launcher& { return gpu::launcher(self->ordinal); };
             new (self) WorkerChannel{runner::Channel(core::Descriptor(socket), device)};
           })
      .def_rw("ordinal", &WorkerChannel::ordinal)
      .def("send", [](WorkerChannel& self, nb::handle message) { self.channel.send(from_python(message)); })
      .def("receive", [](WorkerChannel& self) {
        std::optional<Value> message;
        {
          const nb::gil_scoped_release others_may_run;
          message = self.channel.receive();
        }
        return to_python(message.value_or(Value()));
      });
}

void bind_jobs(nb::module_& module) {
  module.def("random_bits", core::random_bits);
  module.def("fill",
             [](Address out, std::int64_t count, std::int64_t axis_length, std::int64_t axis_stride, std::uint64_t seed,
                const std::string& pattern, double scale, double offset, int ordinal, core::Stream stream) {
               run(core::FillJob{std::bit_cast<float*>(out), count, axis_length, axis_stride, seed,
                                 Value(pattern).named<core::Pattern>(core::kPatternNames), scale, offset},
                   launcher(ordinal), stream);
             });
  module.def("fingerprint", [](Address values, const std::string& dtype, std::int64_t count,
                               const std::string& likeness, Address sum, int ordinal, core::Stream stream) {
    run(core::FingerprintJob{{std::bit_cast<void*>(values), dtype_named(dtype)},
                             count,
                             Value(likeness).named<core::Likeness>(kLikenesses),
                             std::bit_cast<std::uint64_t*>(sum)},
        launcher(ordinal), stream);
  });
  module.def("running_sum",
             [](Address rows, std::int64_t row_count, std::int64_t length, int ordinal, core::Stream stream) {
               run(core::RunningSumJob{std::bit_cast<float*>(rows), row_count, length}, launcher(ordinal), stream);
             });
}

void bind_gpu(nb::module_& module) {
  module.def("describe_gpu", [](int ordinal) {
    const gpu::DeviceInfo info = gpu::describe(ordinal);
    return to_python(Value::Map{{"name", info.name},
                                {"major", info.major},
                                {"minor", info.minor},
                                {"memory", info.memory},
                                {"shared_memory_limit", info.shared_memory_limit}});
  });
  module.def("free_gpu_memory", gpu::free_memory, nb::call_guard<nb::gil_scoped_release>());
  module.def("share_of_gpu_time", gpu::share_of_time);
  module.def("sleep_while_waiting", gpu::sleep_while_waiting);
  module.def("delay_stream", gpu::delay_stream);
  module.def("allocate_hollow", [](int ordinal, std::int64_t bytes, std::uint8_t fill) {
    return Tensor{core::DType::u8, {bytes}, gpu::allocate_hollow(ordinal, static_cast<std::size_t>(bytes), fill)};
  });
  module.def("configure_heap", [](int ordinal, const std::string& placement, std::uint8_t poison, bool wait) {
    constexpr std::array<std::string_view, 4> kPlacements = {"roomy", "guard_end", "guard_start", "guard_exact"};
    gpu::heap_configure(ordinal, {Value(placement).named<gpu::Placement>(kPlacements), poison, wait});
  });
  module.def("inspect_heap", [](int ordinal) {
    const gpu::HeapReport report = gpu::heap_inspect(ordinal);
    return std::pair(report.stray_write, report.refused_total);
  });
}

}  // namespace

void bind_worker(nb::module_& module) {
  bind_tensor(module);
  bind_process(module);
  bind_jobs(module);
  bind_gpu(module);
}

}  // namespace warpvet::bindings
