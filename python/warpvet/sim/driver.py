"""A Triton driver that compiles for a GPU and launches on the simulator."""

import contextlib
import math
import re
import struct
import time
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import _allocation

from warpvet import _native
from warpvet.options import ARCHS
from warpvet.sim.arguments import TensorMap, View, pack_real
from warpvet.sim.launcher import Launch, Launcher, Settings
from warpvet.sim.results import Result

# The private names of Triton that this driver uses. The verifier checks them as it starts.
HOOKS = "triton.runtime._allocation:_allocator triton.runtime.cache:get_cache_manager triton.runtime:driver._active"
SHARED_MEMORY = 227 * 1024
MULTIPROCESSORS = {"sm_90a": 132, "sm_100a": 148}
_REGISTERS = 65536
# A launcher gets a stream, a function, two sorts of metadata and two hooks, and then the kernel's arguments.
_LAUNCH_SETTINGS = 6
_REGISTER_COUNT = re.compile(rb"\x04\x2f\x08\x00....(.)\x00\x00\x00", re.DOTALL)


@contextlib.contextmanager
def triton_target(arch: str = ARCHS[0]) -> Iterator[list[Result]]:
    """While it is open, Triton kernels take CPU tensors and run on the simulator. It gives a list of their results."""
    if arch not in ARCHS:
        raise _native.UsageError(f"unknown architecture {arch!r}; the simulator has {' and '.join(ARCHS)}")
    results: list[Result] = []
    drivers = triton.runtime.driver
    before = drivers._active
    drivers.set_active(Driver(arch, results.append))
    try:
        yield results
    finally:
        drivers.set_active(before)


class Driver:
    def __init__(self, arch: str, on_result: Callable[[Result], object] = repr) -> None:
        self._arch = arch
        self.on_result = on_result
        self.utils = self
        self.launcher_cls = _Launcher

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", int(self._arch[3:-1]), 32)

    def get_current_device(self) -> int:
        # Triton keeps compiled kernels by device, and no GPU has these numbers.
        return -1 - ARCHS.index(self._arch)

    def set_current_device(self, device: int) -> None:
        pass

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return divmod(int(self._arch[3:-1]), 10)

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _time_once

    def get_device_interface(self) -> Any:
        """This and the next two are what `do_bench` asks for."""
        return types.SimpleNamespace(Event=_Event, synchronize=tuple)

    def get_empty_cache_for_benchmark(self) -> None:
        pass

    def clear_cache(self, cache: None) -> None:
        pass

    def get_device_properties(self, device: int) -> dict[str, int]:
        counts = {"multiprocessor_count": MULTIPROCESSORS[self._arch], "max_num_regs": _REGISTERS, "warpSize": 32}
        return counts | {"max_shared_mem": SHARED_MEMORY}

    def load_binary(self, name: str, cubin: bytes, shared: int, device: int) -> tuple[object, None, int, int, int]:
        registers = max((found[0] for found in _REGISTER_COUNT.findall(cubin)), default=0)
        # Registers are handed out in eights.
        threads = _REGISTERS // max(math.ceil(registers / 8) * 8, 8) // 128 * 128
        return object(), None, registers, 0, min(threads, 1024)


def _time_once(launch: Callable[[], object], quantiles: Sequence[float] = (0.5,), **options: Any) -> list[float]:
    """The simulator has no time, so an autotuner runs each configuration and keeps the first."""
    launch()
    return [time.monotonic()] * len(quantiles)


class _Event:
    def __init__(self, enable_timing: bool = False) -> None:
        pass

    def record(self) -> None:
        pass

    def elapsed_time(self, end: "_Event") -> float:
        """In milliseconds. It is so long that a benchmark makes the fewest calls that it can."""
        return 1e6


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._signature = source.signature
        self._metadata = metadata
        self._machine: _native.SimModule | None = None
        self._ptx = ""
        self._block = 1, 1, 1

    def _load(self) -> _native.SimModule:
        if self._machine is None:
            # The launcher must see every refusal, or it would pass for the kernel's own exception.
            with Launcher.current.compiling():
                files = triton.runtime.cache.get_cache_manager(self._metadata.hash)
                with open(files.get_file(f"{self._metadata.name[:150]}.ptx"), encoding="utf-8") as file:
                    self._ptx = file.read()
                machine = _native.SimModule(self._ptx)
                self._block = machine.required_block(self._metadata.name)[0], 1, 1
            self._machine = machine
        return self._machine

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        values = rest[_LAUNCH_SETTINGS:]
        if len(values) != len(self._signature):
            raise TypeError(
                f"{self._metadata.name} takes {len(self._signature)} arguments, with its constexpr ones, "
                f"and was launched with {len(values)}"
            )
        grid = x, y, z = x.__index__(), y.__index__(), z.__index__()
        if x * y * z <= 0:
            return
        if min(grid) < 0 or x >= 2**31 or max(y, z) > 65535:
            raise RuntimeError("Triton Error [CUDA]: invalid argument")
        machine, name = self._load(), self._metadata.name
        # Each of Triton's programs is a cluster.
        cluster = getattr(self._metadata, "num_ctas", 1), 1, 1
        grid = x * cluster[0], y, z
        maps = iter(getattr(self._metadata, "tensordesc_meta", None) or ())
        given = zip(self._signature.items(), values, strict=True)
        named = [(str(label), one) for (label, kind), value in given for one in _parameters(kind, value, maps)]
        named += [("its scratch memory", self._scratch(math.prod(grid))), ("its profile", None)]
        names, arguments = zip(*named, strict=True)
        launch = Launch(
            machine, self._ptx, name, grid, self._block, self._metadata.shared, arguments, names, Settings(), True
        )
        launch.cluster, launch.is_cooperative = cluster, getattr(self._metadata, "launch_cooperative_grid", False)
        # A wrapper may point into the middle of its tensor, and is then passed as a bare address.
        pointers = zip(self._signature, values, strict=True)
        launch.reached = [
            (str(label), one) for label, value in pointers if type(_tensor(value)) is int for one in _held_by(value)
        ]
        triton.runtime.driver.active.on_result(Launcher.current.launch(launch))

    def _scratch(self, blocks: int) -> Any:
        size = self._metadata.global_scratch_size * blocks
        if size == 0:
            return None
        return _allocation._allocator.get()(size, self._metadata.global_scratch_align, 0)


def _parameters(kind: Any, value: Any, maps: Iterator[dict[str, Any]]) -> Iterator[Any]:
    if isinstance(kind, tuple):
        for part_kind, part in zip(kind, value, strict=True):
            yield from _parameters(part_kind, part, maps)
    elif kind.startswith("tensordesc"):
        layout = next(maps)
        described = TensorMap(
            _tensor(value.base), layout["block_size"], (0, 32, 64, 128)[layout["swizzle"]], value.padding == "nan"
        )
        # Padded fp4 is counted in values, of which the tensor has two to a byte.
        shape = [*value.shape[:-1], value.shape[-1] * (2 if layout["fp4_padded"] else 1)]
        yield from [View(described, shape, value.strides, layout["elem_type"]), *shape, *value.strides]
    elif kind.startswith("*"):
        yield _tensor(value)
    elif kind in ("fp32", "fp64"):
        yield pack_real(value, kind.replace("p", ""))
    elif kind in ("fp16", "bf16"):
        yield struct.pack("<e", value) if kind == "fp16" else pack_real(value, "f32")[2:]
    elif kind != "constexpr":
        yield value


def _tensor(value: Any) -> Any:
    """Triton takes anything with a `data_ptr` for a pointer, such as what triton.reinterpret returns."""
    if isinstance(value, torch.Tensor) or not hasattr(value, "data_ptr"):
        return value
    address = value.data_ptr()
    return next((tensor for tensor in _held_by(value) if tensor.data_ptr() == address), address)


def _held_by(value: Any) -> list[torch.Tensor]:
    return [one for one in getattr(value, "__dict__", {}).values() if isinstance(one, torch.Tensor)]
