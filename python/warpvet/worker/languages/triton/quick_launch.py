"""Makes plain Triton launches through the driver, since Triton 3.6 builds a C module for each kernel's signature.

Whatever is not plain, and whatever fails, goes to Triton's own launcher, which then raises what a user would see.
"""

import contextlib
import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
from triton.backends.nvidia import driver

from warpvet.worker.clock import Clock

# Each parameter has eight bytes, of which the driver reads as many as the kernel takes.
_SLOTS = {"*": "Q", "i32": "i4x", "i64": "q", "u64": "Q", "u1": "B7x", "fp32": "f4x"}
_NO_SCRATCH = "16x"
_FEATURES = "global_scratch_size", "profile_scratch_size", "launch_cooperative_grid", "launch_pdl"


def launch_quickly(clock: Clock) -> None:
    """Later versions of Triton have one launcher for all signatures, and are left alone."""
    if hasattr(driver, "make_launcher"):
        active = triton.runtime.driver.active
        launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
        launch.argtypes = [ctypes.c_void_p, *[ctypes.c_uint] * 7, *[ctypes.c_void_p] * 3]
        build = active.launcher_cls

        def paused_build(source: Any, metadata: Any) -> Any:
            with clock.paused():
                return build(source, metadata)

        active.launcher_cls = functools.partial(QuickLauncher, launch, paused_build)


class QuickLauncher:
    def __init__(self, launch: Callable[..., int], usual: Callable[..., Any], source: Any, metadata: Any) -> None:
        self._launch, self._metadata = launch, metadata
        self._usual = functools.cache(lambda: usual(source, metadata))
        self._kinds = ["*" if kind[:1] == "*" else kind for kind in source.signature.values()]
        slots = [_SLOTS.get(kind, "") for kind in self._kinds if kind != "constexpr"]
        self._is_plain = all(slots) and metadata.num_ctas == 1 and not any(getattr(metadata, one) for one in _FEATURES)
        self._layout = struct.Struct("".join(["<", *slots, _NO_SCRATCH]))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual(), name)

    def __call__(self, *arguments: Any) -> None:
        x, y, z, stream, function, _, _, on_entry, on_exit, *values = arguments
        is_hooked = any(getattr(hook, "calls", hook) for hook in (on_entry, on_exit))
        # Triton multiplies the three in 32 bits, and launches nothing unless that is positive.
        is_usual_grid = all(type(size) is int and 0 <= size < 2**31 for size in (x, y, z)) and x * y * z < 2**31
        if self._is_plain and is_usual_grid and not is_hooked and (packed := self._pack(values)):
            if x * y * z == 0:
                return
            buffer = ctypes.create_string_buffer(packed)
            starts = range(ctypes.addressof(buffer), ctypes.addressof(buffer) + len(packed), 8)
            block, parameters = (32 * self._metadata.num_warps, 1, 1), (ctypes.c_void_p * len(starts))(*starts)
            if self._launch(function, x, y, z, *block, self._metadata.shared, stream, parameters, None) == 0:
                return
        self._usual()(*arguments)

    def _pack(self, values: Sequence[Any]) -> bytes | None:
        with contextlib.suppress(struct.error, OverflowError, ValueError):
            given = [(kind, value) for kind, value in zip(self._kinds, values, strict=True) if kind != "constexpr"]
            if all(isinstance(value, torch.Tensor) and value.is_cuda for kind, value in given if kind == "*"):
                return self._layout.pack(*(value.data_ptr() if kind == "*" else value for kind, value in given))
        return None
