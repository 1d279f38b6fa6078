"""Asks the driver what a registered operation launches on a GPU. Its kernels may come from any library."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from typing import Any

import torch

from warpvet.protocol.messages import CompiledKernel
from warpvet.worker.devices.torch_internals import is_profiling
from warpvet.worker.languages.launches import Compiled, Launches
from warpvet.worker.model.operations import Operation, tensors_in

# Each profile waits for the GPU, and an operation in a loop may have new shapes every time.
_MOST_PROFILES = 16


class Profiles:
    def __init__(self, launches: Launches) -> None:
        self._launches = launches
        self._known: dict[str, Compiled] = {}

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        key = repr((operation, [(tensor.shape, tensor.dtype) for tensor in tensors_in((args, kwargs))]))
        is_busy = torch.cuda.is_current_stream_capturing() or is_profiling()
        with contextlib.ExitStack() as stack:
            if key not in self._known and len(self._known) < _MOST_PROFILES and not is_busy:
                stack.enter_context(self._profiling(key))
            result = operation(*args, **kwargs)
        if key in self._known:
            self._launches.note(self._known[key])
        return result

    @contextlib.contextmanager
    def _profiling(self, key: str) -> Iterator[None]:
        """Where the system allows no profile, no kernel is seen, and RES-02 says so."""
        self._known[key] = Compiled([], set())
        with contextlib.ExitStack() as stack:
            profile = None
            with self._launches.clock.paused(), contextlib.suppress(RuntimeError, AssertionError):
                profile = stack.enter_context(
                    torch.autograd.profiler.profile(use_device="cuda", use_cpu=False, use_kineto=True)
                )
            yield
        if profile is not None:
            with tempfile.TemporaryDirectory() as folder, contextlib.suppress(RuntimeError, OSError, ValueError):
                profile.export_chrome_trace(f"{folder}/trace.json")
                with open(f"{folder}/trace.json", "rb") as trace:
                    self._known[key].resources = kernels_in(json.load(trace))


def kernels_in(trace: dict[str, Any]) -> list[CompiledKernel]:
    """The kernels in a Chrome trace, apart from PyTorch's own."""
    found = {}
    for event in trace.get("traceEvents", ()):
        figures = event.get("args", {})
        if "registers per thread" in figures and "at::" not in event["name"]:
            registers, shared = figures["registers per thread"], figures["shared memory"]
            found[event["name"], shared] = CompiledKernel(name=event["name"], registers=registers, shared_memory=shared)
    return list(found.values())
