"""torch.compile, and the code that Inductor writes for it. Its kernels are Triton's, and launch as any others do."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from warpvet.protocol.messages import Observations, Open
from warpvet.worker.devices import dynamo
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.simulated import compilers
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.failures import frames_of
from warpvet.worker.hooks import around_import
from warpvet.worker.languages.base import Language, hooks_for, is_within, module_of, raised_within
from warpvet.worker.languages.launches import Launches
from warpvet.worker.languages.triton.language import is_compile_error
from warpvet.worker.monitors.trace import CompiledOperation
from warpvet.worker.source_lines import GENERATED

_ENTRY = "torch:compile"
_GRAPH = "torch._inductor.output_code:CompiledFxGraph.__call__"
_SETTINGS = {
    # The static launcher goes straight to the driver.
    "use_static_cuda_launcher": False,
    # A pool would compile in other processes, where neither the clock nor the lines are watched.
    "compile_threads": 1,
    # What an autotuner chose last time would be all that it is offered.
    "autotune_local_cache": False,
}


class TorchCompile(Language):
    name = "torch.compile"
    cache_variables = ("TORCHINDUCTOR_CACHE_DIR",)

    _launches: Launches
    _choice = _most = 0
    # Compiling the reference is no work of a kernel's file. What assert_conforms is given is judged as it is.
    _is_file = False
    _in_graph = False

    def use_simulator(self, device: SimulatedDevice) -> None:
        hooks = hooks_for(device, _ENTRY)
        compilers.show_gpu_to_dynamo(hooks)
        compilers.run_inductors_output(hooks)

    def prepare(self, opening: Open, launches: Launches, watching: bool) -> None:
        hooks = hooks_for(launches.device, _ENTRY)
        if isinstance(launches.device, SimulatedDevice):
            compilers.compile_for_gpu(hooks)
            # The graph was traced with every tensor in one place, so it has lost its moves to the GPU.
            hooks.surround(_GRAPH, launches.device.fake_cuda.all_on_gpu)
        around_import("torch._inductor.compile_fx", launches.clock.paused)
        hooks.surround("torch._dynamo.convert_frame:_compile", launches.clock.paused)
        # A backward is compiled when it first runs, and a file of Inductor's output compiles as it loads.
        hooks.surround("torch._inductor.compile_fx:_compile_fx_inner", launches.clock.paused)
        hooks.surround("torch._inductor.async_compile:AsyncCompile.triton", launches.clock.paused)
        if watching:
            self._launches, self._is_file = launches, opening.code.source is not None
            dynamo.prepare_dynamo(hooks)
            dynamo.show_inductors_work(hooks, launches.device.place)
            for name, value in _SETTINGS.items():
                hooks.set(f"torch._inductor.config:{name}", value)
            hooks.surround(_GRAPH, self._running_graph)
            hooks.wrap("torch._inductor.runtime.triton_heuristics:CachingAutotuner.run", self._launch)

    def choose_config(self, config: int, sweep: bool) -> None:
        self._choice, self._most = config, 0

    def report(self, seen: Observations) -> None:
        seen.configs = max(seen.configs, self._most)

    def is_obstacle(self, error: BaseException, device: Device) -> bool:
        if is_compile_error(getattr(error, "inner_exception", error)):
            return False
        if (failed := dynamo.failed_to_compile(error)) is not None:
            return failed
        # What the generated code raises, such as at a tensor of the wrong shape, a user would see too.
        innermost = module_of(frames_of(error)[-1])
        is_internal = is_within(innermost, "torch._inductor", "torch._functorch") and not is_within(
            innermost, *GENERATED
        )
        return is_internal or raised_within(error, "torch._inductor.async_compile", "torch._inductor.compile_fx")

    def reduce(self, value: Any, files: set[str]) -> Any:
        return dynamo.reduce_compiled(value)

    @contextlib.contextmanager
    def _running_graph(self) -> Iterator[None]:
        before, self._in_graph = self._in_graph, True
        try:
            yield
        finally:
            self._in_graph = before

    def _launch(self, run: Callable[..., Any], tuner: Any, *args: Any, **kwargs: Any) -> Any:
        is_own = tuner.custom_kernel or not (self._is_file and self._in_graph)
        if "warpvet_launchers" not in vars(tuner):
            if not tuner.launchers:
                with self._launches.clock.paused():
                    tuner.precompile()
            tuner.warpvet_launchers = tuner.launchers
            tuner.inductor_meta["coordinate_descent_tuning"] = False
        # Timings would make the verdict a matter of chance.
        choices = tuner.warpvet_launchers if is_own else tuner.warpvet_launchers[:1]
        tuner.launchers, self._most = [choices[self._choice % len(choices)]], max(self._most, len(choices))
        with contextlib.nullcontext() if is_own else self._launches.standing_for(_operation(tuner, args)):
            return run(tuner, *args, **kwargs)


def _operation(tuner: Any, args: Any) -> CompiledOperation:
    operation = CompiledOperation([], [])
    for name, value in zip(tuner.fn.arg_names, args, strict=False):
        if isinstance(value, torch.Tensor):
            is_result, is_changed = name.startswith("out_ptr"), name in tuner.mutated_arg_names
            operation.written += [value] if is_result or is_changed else []
            is_replaced = is_result and not is_changed and value.nbytes == value.untyped_storage().nbytes()
            operation.read += [] if is_replaced else [value]
    return operation
