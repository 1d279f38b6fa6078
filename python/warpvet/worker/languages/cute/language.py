import ast
import contextlib
import functools
import os
import pkgutil
import types
from collections.abc import Callable, Iterable
from typing import Any

from warpvet.protocol.messages import CompiledKernel, Open
from warpvet.worker.devices.base import NEEDS_GPU, Device
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.hooks import around_import
from warpvet.worker.languages.base import (
    Language,
    has_decorator,
    hooks_for,
    is_instance,
    raised_on_import,
    raised_within,
)
from warpvet.worker.languages.cute.simulated import EXECUTOR, FFI_FUNCTIONS, simulate
from warpvet.worker.languages.launches import Compiled, Launches, evidence_in
from warpvet.worker.languages.written import reduce_decorated

_BUILD = "cutlass.base_dsl.compile_backend:LegacyCompilerBackend._build_compiled_function"


class CuteDsl(Language):
    name = "CuTe DSL"
    # NVIDIA's older package of headers is also called cutlass.
    packages = ("cutlass", "cutlass.cute")
    cache_variables = ("CUTE_DSL_CACHE_DIR", "CUTE_DSL_DUMP_DIR")

    _launches: Launches

    def use_simulator(self, device: SimulatedDevice) -> None:
        _keep_ptx(device)
        os.environ.update(CUTE_DSL_ARCH=device.info.arch, CUTE_DSL_LINEINFO="1")
        simulate(device, hooks_for(device), _BUILD)

    def prepare(self, opening: Open, launches: Launches, watching: bool) -> None:
        self._launches, hooks = launches, hooks_for(launches.device)
        around_import("cutlass", launches.clock.paused)
        hooks.surround(_BUILD, launches.clock.paused)
        if watching:
            if launches.device.is_gpu:
                _keep_ptx(launches.device)
            hooks.wrap(_BUILD, self._describe)
            hooks.wrap(EXECUTOR, lambda run, executor, *args: self._call(_engine_of(executor), run, executor, *args))
            for place in FFI_FUNCTIONS:
                hooks.wrap(
                    place, lambda run, function, /, *args, **named: self._call(function, run, function, *args, **named)
                )

    def defines_kernels(self, values: Iterable[Any], nodes: Iterable[ast.AST]) -> bool:
        return has_decorator(nodes, "cute.kernel")

    def is_obstacle(self, error: BaseException, device: Device) -> bool:
        """On the simulator a launch fails with an error of ours, so one of CUDA's comes from the real driver."""
        needs_driver = is_instance(error, "cutlass.base_dsl.common:DSLCudaRuntimeError") and raised_within(
            error, "cutlass"
        )
        return raised_on_import(error, "cutlass") or (needs_driver and not device.is_gpu)

    def reduce(self, value: Any, files: set[str]) -> Any:
        if not isinstance(value, types.FunctionType) or not value.__code__.co_filename.endswith("base_dsl/dsl.py"):
            return None
        written = getattr(value, "__wrapped__", None)
        if written is None or (kind := getattr(written, "_decorator_kind", None)) is None:
            return None
        # Its first call has replaced its code, and has hung the compiler's state on it.
        code = getattr(written, "_original_code", written.__code__)
        function = types.FunctionType(code, written.__globals__, None, written.__defaults__, written.__closure__)
        functools.update_wrapper(function, written, updated=())
        del function.__wrapped__  # type: ignore[attr-defined]
        function.__kwdefaults__ = written.__kwdefaults__
        return reduce_decorated(value, function, _decorate, kind=kind)

    def _describe(self, build: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not self._launches.device.runs_kernels:
            raise self._launches.obstruct(NEEDS_GPU)
        function = build(*args, **kwargs)
        # A version that describes its kernels otherwise must still run on a GPU.
        with contextlib.suppress(AttributeError, TypeError):
            kernels = [CompiledKernel(name=name[:100]) for name in function.kernel_info]
            function.warpvet_description = Compiled(kernels, evidence_in(function.artifacts.PTX or ""))
            # An executor knows only the engine.
            function.engine.warpvet_description = function.warpvet_description
        return function

    def _call(self, owner: Any, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        compiled = getattr(owner, "warpvet_description", None)
        # A function with no kernel only computes on the host.
        if compiled is not None and compiled.resources:
            if self._launches.is_muted:
                return 0
            self._launches.record(compiled, [*args[1:], *kwargs.values()])
        return run(*args, **kwargs)


def _engine_of(executor: Any) -> Any:
    return getattr(getattr(executor, "jit_module", None), "engine", None)


def _keep_ptx(device: Device) -> None:
    """CUTE_DSL_KEEP would also make it compile again at each call."""

    def apply(apply_settings: Callable[..., None], options: Any, *args: Any, **kwargs: Any) -> None:
        for kind, option in getattr(options, "options", {}).items():
            if kind.__name__ == "KeepPTX":
                option.value = True
        apply_settings(options, *args, **kwargs)

    hooks_for(device).wrap("cutlass.base_dsl.compiler:CompileOptions.apply_envar_settings", apply)
    # What it read back from there would have no PTX.
    os.environ["CUTE_DSL_DISABLE_FILE_CACHING"] = "1"


def _decorate(function: Any, kind: str) -> Any:
    return pkgutil.resolve_name(f"cutlass.cute:{kind}")(function)
