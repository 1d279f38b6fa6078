"""Counts the launches of the candidate's own kernels, and keeps what their compiled code holds."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from warpvet.protocol.messages import CompiledKernel, Observations
from warpvet.worker.clock import Clock
from warpvet.worker.devices.base import Device
from warpvet.worker.failures import Obstacle
from warpvet.worker.monitors.coverage import Coverage
from warpvet.worker.monitors.trace import CompiledOperation

# Each is the name of a flag in Observations. A pattern that starts with plain text is searched for many times as fast.
_EVIDENCE = {
    "tf32": re.compile(r"mma\.\S*tf32"),
    "narrowing": re.compile(r"cvt(?<!\wcvt)\.r[nz]\S*\.b?f16(x2)?\.f32"),
    "approximate_tanh": re.compile(r"tanh(?<!\wtanh)\.approx"),
    "fp8_products": re.compile(r"mma\S*\.e(4m3|5m2)"),
    "float_atomics": re.compile(r"\.(?:(?<=\batom\.)|(?<=\bred\.))\S*add\S*\.b?f(16|32|64)"),
}

_MOST_KERNELS = 100


@dataclasses.dataclass
class Compiled:
    resources: list[CompiledKernel]
    evidence: set[str]


def evidence_in(ptx: str) -> set[str]:
    return {name for name, pattern in _EVIDENCE.items() if pattern.search(ptx)}


class Launches:
    """Every language reports here."""

    def __init__(self, clock: Clock, device: Device) -> None:
        self.clock = clock
        self.device = device
        self.coverage = Coverage()
        # It is kept here too, since the candidate may catch it and carry on.
        self.obstacle: Obstacle | None = None
        # An autotuner is choosing among its configurations, or is launching each of them in turn.
        self.tuning = self.sweeping = False
        # C++ can record a stream with PyTorch's allocator unseen.
        self.records_streams_unseen = False
        # An extension announces its call, and not each launch in it.
        self.is_in_extension = False
        self._captured = False
        self._operation: CompiledOperation | None = None
        self.begin()

    def begin(
        self, before_launch: Callable[[Sequence[Any]], None] = lambda arguments: None, muted: bool = False
    ) -> None:
        self._before_launch = before_launch
        # An extension calls it just before each of its launches on the default stream.
        self.before_default_launch: Callable[[], None] = lambda: None
        self.is_muted = muted
        self._compiled: dict[int, Compiled] = {}
        self.count = 0
        self._called_extension = False

    def report(self, seen: Observations) -> None:
        seen.may_use_other_streams |= self._called_extension
        used = self._compiled.values()
        for flag in (flag for one in used for flag in one.evidence):
            setattr(seen, flag, True)
        seen.launches = self.count
        seen.kernels = [kernel for one in used for kernel in one.resources][:_MOST_KERNELS]

    def obstruct(self, reason: str, inside_launch: bool = False) -> Obstacle:
        self.obstacle = Obstacle(reason, inside_launch)
        return self.obstacle

    def note(self, compiled: Compiled) -> None:
        self._compiled[id(compiled)] = compiled

    def record(self, compiled: Compiled, arguments: Sequence[Any]) -> None:
        self._before_launch([self._operation] if self._operation else arguments)
        self.note(compiled)
        if self._operation is None:
            self._captured |= self.device.is_capturing()
            self.count += 1

    @contextlib.contextmanager
    def extension_call(
        self, compiled: Compiled, count_launches: Callable[[], int] | None, arguments: Sequence[Any]
    ) -> Iterator[None]:
        """It counts as one launch, unless the extension keeps a count of its own and that stays as it was."""
        self.record(compiled, arguments)
        before = count_launches() if count_launches else None
        was_inside, self.is_in_extension = self.is_in_extension, True
        self._called_extension = True
        try:
            yield
        finally:
            self.is_in_extension = was_inside
        if count_launches and count_launches() == before:
            self.count -= 1

    @contextlib.contextmanager
    def standing_for(self, operation: CompiledOperation) -> Iterator[None]:
        """The launch inside is checked as any other, but is PyTorch's work, so it is neither counted nor muted."""
        was_muted, self.is_muted, self._operation = self.is_muted, False, operation
        try:
            yield
        finally:
            self.is_muted, self._operation = was_muted, None

    def watch_graphs(self) -> None:
        replay = torch.cuda.CUDAGraph.replay
        graph = Compiled([], set())

        def watched_replay(captured: torch.cuda.CUDAGraph) -> None:
            # A graph of PyTorch's operations alone is no kernel of the candidate's.
            if self._captured:
                self.record(graph, [captured])
            replay(captured)

        torch.cuda.CUDAGraph.replay = watched_replay  # type: ignore[method-assign, assignment]
