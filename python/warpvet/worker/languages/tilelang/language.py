import ast
import contextlib
import dataclasses
import hashlib
import importlib
import inspect
import os
import pkgutil
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from warpvet.protocol.messages import CompiledKernel, Observations, Open
from warpvet.worker.devices.base import NEEDS_GPU, Device
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.hooks import around_import
from warpvet.worker.languages.base import Language, has_decorator, hooks_for, is_instance, raised_on_import
from warpvet.worker.languages.launches import Compiled, Launches, evidence_in
from warpvet.worker.languages.tilelang.autotune import Autotuning
from warpvet.worker.languages.tilelang.simulated import Simulated
from warpvet.worker.languages.written import reduce_decorated

_ADAPTER = "tilelang.jit.adapter.tvm_ffi:TVMFFIKernelAdapter"
_KERNEL = "tilelang.jit.kernel:JITKernel"
_JIT = "tilelang.jit:JITImpl"
_TUNER = "tilelang.autotuner.tuner:AutoTuneImpl"
_JIT_SETTINGS = "out_idx target target_host execution_backend pass_configs compile_flags".split()


class TileLang(Language):
    name = "TileLang"
    packages = ("tilelang",)
    cache_variables = ("TILELANG_CACHE_DIR",)

    _launches: Launches
    _autotuning: Autotuning

    def use_simulator(self, device: SimulatedDevice) -> None:
        # The PTX then has the lines of the Python.
        os.environ["TILELANG_EMIT_LINE_DIRECTIVES"] = "2"
        hooks, simulated = hooks_for(device), Simulated(device)
        self._keep_ptx(device)
        hooks.wrap(f"{_KERNEL}._compile_and_create_adapter", simulated.compile)
        hooks.wrap(
            f"{_ADAPTER}._make_executable", lambda make, adapter: simulated.load(make, adapter, _ptx_of(adapter))
        )

    def prepare(self, opening: Open, launches: Launches, watching: bool) -> None:
        self._launches, hooks = launches, hooks_for(launches.device)
        around_import("tilelang", launches.clock.paused)
        hooks.surround(f"{_KERNEL}._compile_and_create_adapter", launches.clock.paused)
        if not watching:
            hooks.surround("tilelang.autotuner.tuner:AutoTuner.run", launches.clock.paused)
            return
        if launches.device.is_gpu:
            self._keep_ptx(launches.device)
        elif not launches.device.runs_kernels:
            hooks.set(f"{_KERNEL}.__init__", lambda *args, **kwargs: _need_gpu(launches))
        hooks.wrap(f"{_ADAPTER}._make_executable", self._load)
        hooks.wrap(f"{_ADAPTER}._call_on_device", self._call)
        self._autotuning = Autotuning(hooks, launches.device.info.shared_memory_limit)

    def defines_kernels(self, values: Iterable[Any], nodes: Iterable[ast.AST]) -> bool:
        return any(is_instance(value, _JIT) for value in values) or has_decorator(nodes, "tilelang.jit", "T.prim_func")

    def choose_config(self, config: int, sweep: bool) -> None:
        self._autotuning.begin(config)

    def report(self, seen: Observations) -> None:
        self._autotuning.report(seen)

    def is_obstacle(self, error: BaseException, device: Device) -> bool:
        return raised_on_import(error, "tilelang")

    def reduce(self, value: Any, files: set[str]) -> Any:
        if is_instance(value, _JIT):
            settings = {name: getattr(value, name) for name in _JIT_SETTINGS}
            return reduce_decorated(value, value.func.orig_func, pkgutil.resolve_name("tilelang:jit"), **settings)
        if is_instance(value, _TUNER):
            return type(value), tuple(getattr(value, field.name) for field in dataclasses.fields(value))
        if is_instance(value, _KERNEL):
            settings = {"pass_configs": value.pass_configs, "compile_flags": value.compile_flags}
            return _compile_again, (value.prim_func, value.out_idx, settings)
        return None

    @staticmethod
    def _keep_ptx(device: Device) -> None:
        hooks = hooks_for(device)
        hooks.wrap("tilelang.contrib.nvcc:compile_cuda", _compile_keeping_ptx)
        # What it read back from there would have no PTX, and no description of its launches.
        hooks.set("tilelang.cache.kernel_cache:KernelCache._save_kernel_to_disk", lambda *args, **kwargs: None)
        # Its results are then allocated by PyTorch's own operations, which poison them, and outlive a muted call.
        hooks.wrap(
            "tilelang.jit.abi:prepare_tvm_ffi_callee_allocated_outputs",
            lambda prepare, function, results, **options: prepare(function, results),
        )

    def _load(self, make: Callable[..., Any], adapter: Any) -> Any:
        with self._launches.clock.paused():
            executable = make(adapter)
            # Otherwise its host code would be compiled in its first call.
            executable.jit()
        compiled = executable.warpvet_description = Compiled([], evidence_in(_ptx_of(adapter)))
        # A version that describes its kernels otherwise must still run on a GPU.
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            for name, kernel in adapter.device_mod.functions.items():
                shared = int(kernel.attrs.get("dyn_shared_memory_buf", 0))
                compiled.resources.append(CompiledKernel(name=str(name.name_hint), shared_memory=shared))
        return executable

    def _call(self, call: Callable[..., Any], executable: Any, device: Any, *arguments: Any) -> Any:
        if self._launches.is_muted:
            return None
        self._launches.record(getattr(executable, "warpvet_description", None) or Compiled([], set()), arguments)
        return call(executable, device, *arguments)


def _need_gpu(launches: Launches) -> None:
    raise launches.obstruct(NEEDS_GPU)


def _ptx_path(code: str) -> Path:
    return Path(os.environ["TILELANG_CACHE_DIR"], f"{hashlib.sha256(code.encode()).hexdigest()}.ptx")


def _ptx_of(adapter: Any) -> str:
    """Empty if it was not compiled by nvcc."""
    path = _ptx_path(adapter.device_kernel_source or "")
    return path.read_text(errors="replace") if path.exists() else ""


def _compile_keeping_ptx(compile_cuda: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    settings = inspect.signature(compile_cuda).bind(*args, **kwargs).arguments
    code, options = settings["code"], settings.get("options") or []
    folder = _ptx_path(code).with_suffix("")
    folder.mkdir(exist_ok=True)
    settings["options"] = [*([options] if isinstance(options, str) else options), "--keep", f"--keep-dir={folder}"]
    try:
        binary = compile_cuda(**settings)
        for ptx in folder.glob("*.ptx"):
            shutil.copy(ptx, _ptx_path(code))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return binary


def _compile_again(function: Any, results: Any, settings: dict[str, Any]) -> Any:
    return importlib.import_module("tilelang").compile(function, results or None, **settings)
