"""Sees each launch of the candidate's own kernels, and what their compiled code holds."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
from triton.compiler import CompiledKernel
from triton.runtime.jit import JITFunction

from warpvet.worker import Message
from warpvet.worker.clock import Clock
from warpvet.worker.device import Device
from warpvet.worker.failures import Obstacle
from warpvet.worker.quick_launch import launch_quickly

_EVIDENCE = {
    "tf32": re.compile(r"mma\.\S*tf32"),
    "narrowing": re.compile(r"\bcvt\.r[nz]\S*\.b?f16(x2)?\.f32"),
    "float_atomics": re.compile(r"\b(atom|red)\.\S*add\S*\.b?f(16|32|64)"),
}

NEEDS_GPU = "the kernel needs a GPU, and the device is the CPU"


@dataclasses.dataclass
class Compiled:
    resources: list[Message]
    evidence: set[str]


def evidence_in(ptx: str) -> set[str]:
    return {name for name, pattern in _EVIDENCE.items() if pattern.search(ptx)}


class Launches:
    toolchain_error: str | None = None

    def __init__(self, clock: Clock, device: Device, watching: bool = True) -> None:
        self.clock = clock
        self.watching = watching
        self._device = device
        # Kept here too, since the candidate may catch it and carry on.
        self.obstacle: Obstacle | None = None
        self.tuning = self.sweeping = False
        self._captured = False
        self.begin()
        if watching:
            self._hook_triton()

    def begin(
        self, before_launch: Callable[[Sequence[Any]], None] = lambda arguments: None, muted: bool = False
    ) -> None:
        self._before_launch = before_launch
        self.is_muted = muted
        self._compiled: dict[int, Compiled] = {}
        self.count = 0

    def report(self) -> Message:
        used = self._compiled.values()
        seen: Message = {name: True for one in used for name in one.evidence}
        return seen | {"launches": self.count, "kernels": [kernel for one in used for kernel in one.resources][:100]}

    def obstruct(self, reason: str, inside_launch: bool = False) -> Obstacle:
        self.obstacle = Obstacle(reason, inside_launch)
        return self.obstacle

    def note(self, compiled: Compiled) -> None:
        self._compiled[id(compiled)] = compiled

    def record(self, compiled: Compiled, arguments: Sequence[Any]) -> None:
        self._before_launch(arguments)
        self.note(compiled)
        self._captured |= self._device.is_capturing()
        self.count += 1

    def _hook_triton(self) -> None:
        # An interpreter has other arithmetic and no real memory, whatever the kernel's file asks for.
        triton.knobs.runtime.interpret = False
        if self._device.is_gpu and not self.toolchain_error:
            launch_quickly(self.clock)
        run, compile_, load, launcher = (
            JITFunction.run,
            JITFunction._do_compile,
            CompiledKernel._init_handles,
            CompiledKernel.run,
        )

        def checked_run(function: Any, *args: Any, **kwargs: Any) -> Any:
            if not self._device.runs_kernels:
                raise self.obstruct(NEEDS_GPU)
            if self._device.is_gpu and self.toolchain_error:
                raise self.obstruct(self.toolchain_error)
            return run(function, *args, **kwargs)

        def paused_compile(*args: Any, **kwargs: Any) -> Any:
            with self.clock.paused():
                return compile_(*args, **kwargs)

        def paused_load(kernel: Any) -> None:
            try:
                with self.clock.paused() if kernel.module is None else contextlib.nullcontext():
                    load(kernel)
            except triton.OutOfResources:
                if not self.tuning:
                    self._compiled[id(kernel)] = _describe(kernel)
                raise

        def watched_launcher(kernel: Any) -> Callable[..., None]:
            launch = launcher.fget(kernel)

            def watched(*arguments: Any) -> None:
                if not self.is_muted:
                    self.record(_describe(kernel), arguments)
                    launch(*arguments)

            return watched

        JITFunction.run, JITFunction._do_compile = checked_run, paused_compile
        CompiledKernel._init_handles, CompiledKernel.run = paused_load, property(watched_launcher)
        self._hook_graphs()

    def _hook_graphs(self) -> None:
        replay = torch.cuda.CUDAGraph.replay
        graph = Compiled([], set())

        def watched_replay(captured: torch.cuda.CUDAGraph) -> None:
            # A graph of PyTorch's operations alone is no kernel of the candidate's.
            if self._captured:
                self.record(graph, [captured])
            replay(captured)

        torch.cuda.CUDAGraph.replay = watched_replay  # type: ignore[method-assign, assignment]


def _describe(kernel: Any) -> Compiled:
    if not hasattr(kernel, "warpvet_description"):
        resources = {
            "name": kernel.name,
            "registers": getattr(kernel, "n_regs", 0),
            "shared_memory": kernel.metadata.shared,
            "tensor_memory": getattr(kernel.metadata, "tmem_size", None) or 0,
        }
        kernel.warpvet_description = Compiled([resources], evidence_in(kernel.asm["ptx"]))
    description: Compiled = kernel.warpvet_description
    return description
