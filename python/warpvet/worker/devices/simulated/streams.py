"""The order of work on the simulator's streams.

All work runs at once, when the host asks for it. But what a delayed stream writes is hidden from each stream that has
not waited for it, and lands over whatever those wrote meanwhile. So a missing wait gives the values that it would on a
GPU, and streams that share a tensor without sharing its elements do not disturb one another.
"""

import contextlib
import dataclasses
import threading
from collections.abc import Iterable, Iterator

import torch

from warpvet.worker.devices.torch_internals import without_dispatch_modes

# CUDA keeps 1 and 2 as other names for a default stream.
_FIRST_HANDLE = 16


@dataclasses.dataclass(eq=False)
class _Write:
    target: torch.Tensor
    # The values that the target does not hold just now: the old ones while the write shows, and else the new.
    other: torch.Tensor
    mask: torch.Tensor | None = None

    def swap(self) -> None:
        held = self.target.clone()
        self.target.copy_(self.other if self.mask is None else torch.where(self.mask, self.other, held))
        self.other = held


# The delayed work that comes before some point in a stream.
Past = frozenset[_Write]


@dataclasses.dataclass(eq=False)
class Stream:
    handle: int
    # It takes turns with the default stream, as one from cudaStreamCreate does. PyTorch's do not.
    is_blocking: bool = False
    past: Past = frozenset()


class Streams:
    def __init__(self) -> None:
        self.default = Stream(0)
        self._streams = dict.fromkeys(range(_FIRST_HANDLE), self.default)
        self._thread = threading.local()
        self._owner = threading.current_thread()
        self._is_shared = False
        self._delayed: list[_Write] = []
        self._shown: list[_Write] = []

    def create(self, is_blocking: bool = False) -> Stream:
        handle = len(self._streams)
        return self._streams.setdefault(handle, Stream(handle, is_blocking))

    def find(self, handle: int) -> Stream | None:
        return self._streams.get(handle)

    @property
    def current(self) -> Stream:
        """Memory always holds what this stream would read."""
        stream: Stream = getattr(self._thread, "stream", self.default)
        return stream

    @current.setter
    def current(self, stream: Stream) -> None:
        self._thread.stream = stream
        self._show(stream.past)

    @contextlib.contextmanager
    def on(self, stream: Stream) -> Iterator[None]:
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    def delay(self) -> None:
        """The current stream's next work waits until the host does."""
        self._is_shared &= threading.active_count() > 1
        if not self._is_shared and threading.current_thread() is self._owner:
            self._add([_Write(torch.empty(0), torch.empty(0))])

    def record(self, stream: Stream) -> Past:
        if self._delayed and (stream is self.default or stream.is_blocking):
            partners = [one for one in self._streams.values() if one.is_blocking] if stream is self.default else []
            stream.past = stream.past.union(self.default.past, *(one.past for one in partners))
        return stream.past

    def wait(self, stream: Stream, past: Past) -> None:
        stream.past |= past
        self._show(self.current.past)

    def synchronize(self, past: Past | None = None) -> None:
        """The host waits for this work, or for all."""
        if self._delayed:
            landed = frozenset(self._delayed) if past is None else past
            self._show(landed)
            self._delayed, self._shown = [one for one in self._delayed if one not in landed], []
            for stream in self._streams.values():
                stream.past -= landed
            self._show(self.current.past)

    def begin_work(self) -> bool:
        """Whether the current stream's next work is delayed. If so, what it writes must be noted."""
        self._show(self.record(self.current))
        return bool(self._shown)

    def note_writes(self, old_values: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> None:
        """Each tensor has just been written in full, and held these values before."""
        # A write through `data` leaves the tensor's version as it is.
        self._add([_Write(tensor.data, old) for tensor, old in old_values])

    @contextlib.contextmanager
    def launching(self, storages: Iterable[torch.UntypedStorage]) -> Iterator[None]:
        """Round a kernel that may write anywhere in these."""
        if not self.begin_work():
            yield
            return
        with without_dispatch_modes():
            distinct = {storage.data_ptr(): storage for storage in storages}
            targets = [torch.empty(0, dtype=torch.uint8).set_(storage) for storage in distinct.values()]
            before = [target.clone() for target in targets]
        yield
        with without_dispatch_modes():
            self._add([_Write(new, old, new != old) for new, old in zip(targets, before, strict=True)])

    def _add(self, writes: list[_Write]) -> None:
        self._delayed += writes
        self._shown += writes
        self.current.past = self.current.past.union(writes)

    def _show(self, past: Past) -> None:
        if threading.current_thread() is not self._owner:
            # Memory can hold only one stream's view, so all work lands once a second thread takes part.
            self._is_shared = True
            self._swap_to(frozenset(self._delayed))
            self._delayed, self._shown = [], []
        else:
            self._swap_to(past)

    def _swap_to(self, past: Past) -> None:
        wanted = [one for one in self._delayed if one in past]
        if wanted != self._shown:
            with without_dispatch_modes(), torch.inference_mode():
                for write in [*reversed(self._shown), *wanted]:
                    write.swap()
            self._shown = wanted
