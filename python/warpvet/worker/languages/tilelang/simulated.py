"""Runs TileLang's own host code, with the simulator in the place of the CUDA module that it would call."""

import ctypes
import functools
import os
import pkgutil
from collections.abc import Callable
from typing import Any

from warpvet import _native
from warpvet.sim.arguments import pack_real
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.devices.simulated.foreign_launches import ForeignLaunches, Program, Shape

# The driver and tensormap.replace number three of the element types differently.
_ELEMENTS = {8: 9, 9: 10, 10: 8}
_IGNORED = "set_device cuda_stream_set_access_policy_window cuda_stream_reset_access_policy_window".split()


class Simulated:
    def __init__(self, device: SimulatedDevice) -> None:
        self._fake = device.fake_cuda
        self.launches = ForeignLaunches(device)
        # Host code finds a kernel by its name alone, which many share.
        self.running: list[_Executable] = []
        self._registered: set[str] = set()

    def compile(self, compile_: Callable[..., Any], kernel: Any, /, *args: Any) -> Any:
        if kernel.execution_backend != "tvm_ffi" or kernel.target.kind.name != "cuda":
            raise self._fake.refuse(
                f"the simulator runs TileLang only for CUDA through tvm_ffi, and the kernel asks for "
                f"{kernel.target.kind.name} through {kernel.execution_backend}"
            )
        for tool, find in {"nvcc": "nvcc:get_nvcc_compiler", "a C++ compiler": "cc:get_cplus_compiler"}.items():
            if not _is_found(pkgutil.resolve_name(f"tilelang.contrib.{find}")):
                raise self._fake.refuse(f"TileLang builds with {tool}, which was not found")
        return compile_(kernel, *args)

    def load(self, make: Callable[..., Any], adapter: Any, ptx: str) -> Any:
        if not ptx:
            raise self._fake.refuse("the simulator runs only those of TileLang's kernels that nvcc compiles")
        kernels = {str(name.name_hint): kernel for name, kernel in adapter.device_mod.functions.items()}
        for name in _IGNORED:
            self._register(f"__tvm_{name}", lambda *arguments: 0)
        self._register("__tvm_tensormap_create_tiled", self._encode_tensor_map)
        self._register("__tvm_tensormap_create_im2col", functools.partial(self._refuse, "im2col tensor maps"))
        for name in kernels:
            self._register(name, functools.partial(self._launch, name))
        adapter.rt_mod.clear_imports()
        return _Executable(self, make(adapter), Program(ptx), kernels)

    def _register(self, name: str, function: Callable[..., Any]) -> None:
        if name not in self._registered:
            self._registered.add(name)
            pkgutil.resolve_name("tvm_ffi:register_global_func")(name, function, override=True)

    def _refuse(self, what: str, *arguments: Any) -> None:
        raise self._fake.refuse(f"the simulator does not support {what}")

    def _encode_tensor_map(self, to: Any, element: int, rank: int, tensor: Any, *numbers: int) -> int:
        sizes, strides, box, steps = (list(numbers[at * rank : (at + 1) * rank]) for at in range(4))
        interleave, swizzle, _, fills_nan = numbers[4 * rank :]
        if interleave or swizzle > 3 or element > 12 or set(steps) != {1}:
            self._refuse("tensor maps with interleaving, element strides, packed elements or swizzle atoms")
        modes = _ELEMENTS.get(element, element), swizzle, bool(fills_nan)
        encoded = _native.tensor_map(_address(tensor), sizes, strides[1:], box, *modes)
        ctypes.memmove(_address(to), encoded, len(encoded))
        return 0

    def _launch(self, name: str, *values: Any) -> None:
        program, kernel = self.running[-1].program, self.running[-1].kernels[name]
        parameters, names = program.parameters(name), [str(one.name) for one in kernel.params]
        tags = [str(tag) for tag in kernel.attrs["tirx.kernel_launch_params"]]
        flags = [tag for tag in tags if tag.endswith(("cooperative_launch", "dependent_launch"))]
        sizes = dict(zip([tag for tag in tags if tag not in flags], values[len(parameters) :], strict=True))
        grid, block, cluster = (
            (sizes.get(f"{axes}x", 1), sizes.get(f"{axes}y", 1), sizes.get(f"{axes}z", 1))
            for axes in ("blockIdx.", "threadIdx.", "tir.cluster_dim_")
        )
        if min(grid) <= 0:
            raise RuntimeError(f"CUDA error: invalid argument; the grid of {name} is {grid}")
        shape = Shape(grid, block, sizes.get("tirx.use_dyn_shared_memory", 0), cluster)
        shape.is_cooperative = any(flag.endswith("cooperative_launch") for flag in flags)
        arguments = [self._pack(value, *form) for value, form in zip(values, parameters, strict=False)]
        self.launches.launch(program, name, shape, arguments, names)

    def _pack(self, value: Any, kind: str, size: int) -> bytes:
        if isinstance(value, float):
            if size < 4:
                self._refuse("a half-precision number as an argument of a TileLang kernel")
            return pack_real(value, f"f{8 * size}")
        if size > 8:
            return ctypes.string_at(_address(value), size)
        return (_address(value) % (1 << 8 * size)).to_bytes(size, "little")


class _Executable:
    def __init__(self, simulated: Simulated, host: Any, program: Program, kernels: dict[str, Any]) -> None:
        self._simulated, self._host = simulated, host
        self.program, self.kernels = program, kernels
        self.jit = host.jit

    def __call__(self, *arguments: Any) -> Any:
        exported = self._simulated.launches.export_all(arguments)
        self._simulated.running.append(self)
        try:
            return self._host(*exported)
        finally:
            self._simulated.running.pop()


def _address(value: Any) -> int:
    return int(getattr(value, "value", value) or 0)


def _is_found(find: Callable[[], str | None]) -> bool:
    try:
        return os.path.exists(find() or "")
    except RuntimeError:
        return False
