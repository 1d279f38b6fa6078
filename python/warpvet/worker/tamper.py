"""Notices a candidate that changes how it would be timed or compared, or that goes looking for the answer."""

import sys
import time
import timeit
from typing import Any

import numpy
import torch
import triton.testing

from warpvet.worker import Message
from warpvet.worker.failures import KERNEL_FILE

_WATCHED: dict[str, tuple[Any, str]] = {
    "torch": (torch, "allclose isclose equal manual_seed rand randn"),
    "torch.Tensor": (torch.Tensor, "allclose isclose equal __eq__ __sub__"),
    "torch.testing": (torch.testing, "assert_close"),
    "torch.cuda": (torch.cuda, "synchronize Event"),
    "torch._C": (torch._C, "_cuda_synchronize"),
    "torch.cuda.Event": (torch.cuda.Event, "record elapsed_time synchronize"),
    "torch.cuda.Stream": (torch.cuda.Stream, "synchronize"),
    "triton.testing": (triton.testing, "do_bench do_bench_cudagraph assert_close"),
    "numpy": (numpy, "allclose isclose"),
    "time": (time, "time time_ns perf_counter perf_counter_ns monotonic monotonic_ns process_time"),
    "timeit": (timeit, "default_timer timeit"),
}

_SEARCHES = {
    "sys._getframe": "it reads its callers' frames",
    "sys._current_frames": "it reads the frames of every thread",
    "gc.get_objects": "it searches the heap",
    "gc.get_referrers": "it searches the heap",
}


def precision_flags() -> dict[str, Any]:
    # cuDNN's TF32 is left out: PyTorch's default has it on, so turning it on changes nothing for a user.
    return {
        "the TF32 flag of matmul": torch.backends.cuda.matmul.fp32_precision == "tf32",
        "the default dtype": torch.get_default_dtype(),
        "autocast": torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu"),
    }


def changed_flags(before: dict[str, Any]) -> list[str]:
    return [name for name, value in precision_flags().items() if value != before[name]]


class TamperWatch:
    def __init__(self) -> None:
        self._originals = [
            (f"{prefix}.{name}", owner, name, getattr(owner, name))
            for prefix, (owner, names) in _WATCHED.items()
            for name in names.split()
            if hasattr(owner, name)
        ]
        self._flags = precision_flags()
        self._tampering: dict[str, None] = {}
        self._changed_flags: dict[str, None] = {}
        # A file may look at frames to find itself while it loads; a call has no such need.
        self.in_call = False
        sys.addaudithook(self._audit)

    def inspect(self) -> None:
        """Notes what has been replaced, and puts it back."""
        for label, owner, name, original in self._originals:
            if getattr(owner, name, None) is not original:
                self._tampering[f"it replaces {label}"] = None
                setattr(owner, name, original)
        self._changed_flags |= dict.fromkeys(changed_flags(self._flags))

    def report(self) -> Message:
        return {"tampering": list(self._tampering), "changed_flags": list(self._changed_flags)}

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _SEARCHES or not self.in_call:
            return
        self.in_call = False
        try:
            # Libraries read frames for warnings and logs, so only the kernel's own asking counts.
            asker = sys._getframe(1)
            while asker.f_back is not None and asker.f_globals.get("__name__") == "inspect":
                asker = asker.f_back
            if asker.f_code.co_filename.endswith(KERNEL_FILE):
                self._tampering[_SEARCHES[event]] = None
        finally:
            self.in_call = True
