import ast
import contextlib
import ctypes
import os
from collections.abc import Iterable
from typing import Any

import triton
import triton.language as tl
import triton.testing
import triton.tools.tensor_descriptor
from triton.backends.compiler import GPUTarget
from triton.compiler.errors import CompilationError
from triton.runtime.jit import KernelInterface

from warpvet.protocol.messages import Conditions, Observations, Open
from warpvet.sim import driver as simulated
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.devices.simulated.fake_streams import GPU
from warpvet.worker.devices.simulated.patches import pretend
from warpvet.worker.failures import gist
from warpvet.worker.languages.base import Language, has_decorator
from warpvet.worker.languages.launches import Launches
from warpvet.worker.languages.triton import autotune, launcher, lines, pickles, specialising, stages, unrolling


class Triton(Language):
    name = "Triton"
    hooks = f"{launcher.HOOKS} {lines.HOOKS} {autotune.HOOKS} {unrolling.HOOKS} {stages.HOOKS} {simulated.HOOKS}"
    guarded = {"triton.testing": "do_bench do_bench_cudagraph assert_close"}
    cache_variables = ("TRITON_HOME", "TRITON_CACHE_DIR")

    _toolchain_error: str | None = None
    _autotuning: autotune.Autotuning
    _unrolling: unrolling.Unrolling

    def warm_up(self, folder: str) -> None:
        os.environ["TRITON_CACHE_DIR"] = os.path.join(folder, "triton")
        if _has_driver():
            from triton.backends.nvidia.driver import CudaDriver

            try:
                triton.runtime.driver.set_active(CudaDriver())
            except Exception as error:
                self._toolchain_error = f"Triton cannot build its driver: {error}"
        # This is only a head start. It hashes Triton's own files, and loads the compiler.
        with contextlib.suppress(Exception):
            triton.compile(triton.compiler.ASTSource(_sample, {"values": "*fp32"}), target=GPUTarget("cuda", 90, 32))

    def use_simulator(self, device: SimulatedDevice) -> None:
        driver: Any = simulated.Driver(device.info.arch)
        driver.get_active_torch_device = pretend(lambda: GPU, driver.get_active_torch_device)
        triton.runtime.driver.set_active(driver)

    def prepare(self, opening: Open, launches: Launches, watching: bool) -> None:
        if watching:
            specialising.specialise_less()
            launcher.watch_launches(launches, self._toolchain_error)
            lines.watch_compiled_lines(launches.coverage)
            stages.reuse_stages()
            self._autotuning, self._unrolling = autotune.Autotuning(launches), unrolling.Unrolling()

    def defines_kernels(self, values: Iterable[Any], nodes: Iterable[ast.AST]) -> bool:
        is_defined = any(isinstance(value, KernelInterface) for value in values)
        return is_defined or has_decorator(nodes, "triton.jit", "gluon.jit")

    def begin_request(self, conditions: Conditions) -> None:
        self._unrolling.begin(conditions)

    def choose_config(self, config: int, sweep: bool) -> None:
        self._autotuning.begin(config, sweep)

    def report(self, seen: Observations) -> None:
        self._autotuning.report(seen)

    def reduce(self, value: Any, files: set[str]) -> Any:
        return pickles.reduce(value)


def find_cuobjdump() -> str:
    """Triton ships one, so it is there even with no CUDA toolkit."""
    return str(triton.knobs.nvidia.cuobjdump.path)


def is_compile_error(error: BaseException) -> bool:
    """Whether Triton has refused a kernel's text, or what the kernel asks of the GPU."""
    return isinstance(error, CompilationError | triton.OutOfResources)


@gist.register(CompilationError)
def _gist_of_compilation(error: BaseException) -> str:
    if error.__cause__ is not None:
        return gist(error.__cause__)
    return str(getattr(error, "error_message", None) or error).strip()[-500:]


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@triton.jit
def _sample(values):  # type: ignore[no-untyped-def]
    tl.store(values, tl.sum(tl.exp(tl.load(values + tl.arange(0, 32)))))
