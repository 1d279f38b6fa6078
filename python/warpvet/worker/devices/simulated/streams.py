"""The order of work on the simulator's streams.

All work runs at once, when the host asks for it. But what a delayed stream writes is hidden from each stream that has
not waited for it, and lands over whatever those wrote meanwhile. If they changed what it read, it runs again first. So
a missing wait gives the values that it would on a GPU, and streams that share a tensor without sharing its elements do
not disturb one another.
"""

import contextlib
import dataclasses
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import torch

from warpvet.worker.devices.torch_internals import without_dispatch_modes

# CUDA keeps 1 and 2 as other names for a default stream.
_FIRST_HANDLE = 16
_Result = TypeVar("_Result")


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


@dataclasses.dataclass(eq=False)
class _Work:
    past: "Past"
    writes: list[_Write] = dataclasses.field(default_factory=list)
    # The addresses of the storages that it may read. `again` keeps them alive.
    reads: frozenset[int] = frozenset()
    again: Callable[[], object] = tuple


# The delayed work that comes before some point in a stream.
Past = frozenset[_Work]


@dataclasses.dataclass(eq=False)
class Stream:
    handle: int
    # It takes turns with the default stream, as one from cudaStreamCreate does. PyTorch's do not.
    is_blocking: bool = False
    past: Past = frozenset()


class Streams:
    """Between turns, memory holds what the current stream of the thread that made this would read."""

    def __init__(self) -> None:
        self.default = Stream(0)
        self._streams = dict.fromkeys(range(_FIRST_HANDLE), self.default)
        self._thread = threading.local()
        self._owner = threading.current_thread()
        self._owners_stream = self.default
        self._lock = threading.RLock()
        self._delayed: list[_Work] = []
        self._shown: list[_Work] = []
        self._overtaken: set[_Work] = set()
        self._kept: weakref.WeakValueDictionary[int, torch.Tensor] = weakref.WeakValueDictionary()

    def keep(self, tensor: torch.Tensor) -> torch.Tensor:
        """An alias for delayed work, which may outlive the kernel's tensor. Writes to it leave that one's version."""
        alias = tensor.data
        self._kept[id(alias)] = alias
        return alias

    def count_kept(self, storage: torch.UntypedStorage) -> int:
        return sum(alias.untyped_storage() is storage for alias in list(self._kept.values()))

    def create(self, is_blocking: bool = False) -> Stream:
        with self._lock:
            handle = len(self._streams)
            return self._streams.setdefault(handle, Stream(handle, is_blocking))

    def find(self, handle: int) -> Stream | None:
        return self._streams.get(handle)

    @property
    def current(self) -> Stream:
        stream: Stream = getattr(self._thread, "stream", self.default)
        return stream

    @current.setter
    def current(self, stream: Stream) -> None:
        with self._turn():
            self._thread.stream = stream
            if threading.current_thread() is self._owner:
                self._owners_stream = stream

    @contextlib.contextmanager
    def on(self, stream: Stream) -> Iterator[None]:
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    @property
    def has_delayed_work(self) -> bool:
        return bool(self._delayed)

    def delay(self) -> None:
        """The current stream's next work waits until the host does."""
        with self._turn():
            self._show(self.current.past)
            self._add(_Work(self.current.past))

    def record(self, stream: Stream) -> Past:
        with self._lock:
            if self._delayed and (stream is self.default or stream.is_blocking):
                partners = [one for one in self._streams.values() if one.is_blocking] if stream is self.default else []
                stream.past = stream.past.union(self.default.past, *(one.past for one in partners))
            return stream.past

    def wait(self, stream: Stream, past: Past) -> None:
        with self._turn():
            stream.past |= past

    def synchronize(self, past: Past | None = None) -> None:
        """The host waits for this work, or for all."""
        with self._turn():
            if self._delayed:
                self.catch_up()
                landed = frozenset(self._delayed) if past is None else past
                self._show(landed)
                self._delayed, self._shown = [one for one in self._delayed if one not in landed], []
                for stream in self._streams.values():
                    stream.past -= landed

    def synchronize_current(self) -> None:
        self.synchronize(self.record(self.current))

    def catch_up(self) -> None:
        """Runs delayed work again, in its order, where what it reads has changed since it was asked for."""
        with self._turn(), _unwatched():
            for at, work in enumerate(self._delayed if self._overtaken else []):
                if work in self._overtaken:
                    self._show(work.past)
                    for write in work.writes:
                        write.other = write.target.clone()
                    work.again()
                    for write in work.writes:
                        write.mask = None if write.mask is None else write.target != write.other
                    self._shown.append(work)
                    self._overtake(self._delayed[at + 1 :], (write.target for write in work.writes))
            self._overtaken.clear()

    @contextlib.contextmanager
    def working(self) -> Iterator[bool]:
        """Memory holds what the current stream would read. It gives whether that stream is delayed.

        If any is, the work must be noted, by `note_delayed` or by `note_prompt`.
        """
        with self._turn():
            self._show(self.record(self.current))
            yield bool(self._shown)

    def note_delayed(
        self,
        old_values: Iterable[tuple[torch.Tensor, torch.Tensor]],
        read: Iterable[torch.Tensor],
        again: Callable[[], object],
    ) -> None:
        """Each tensor has just been written in full, and held these values before."""
        writes = [_Write(self.keep(tensor), old) for tensor, old in old_values]
        self._add(_Work(self.current.past, writes, _addresses(read), again))

    def note_prompt(self, written: Iterable[torch.Tensor]) -> None:
        self._overtake(self._delayed, written)

    def launch(
        self, run: Callable[[], _Result], reached: Iterable[torch.UntypedStorage], again: Callable[[], object]
    ) -> _Result:
        """Runs a kernel that may read and write anywhere in these."""
        with self.working() as is_delayed:
            if not self._delayed:
                return run()
            with _unwatched():
                distinct = {storage.data_ptr(): storage for storage in reached}
                targets = [self.keep(torch.empty(0, dtype=torch.uint8).set_(storage)) for storage in distinct.values()]
                before = [target.clone() for target in targets]
            result = run()
            with _unwatched():
                if is_delayed:
                    writes = [_Write(new, old, new != old) for new, old in zip(targets, before, strict=True)]
                    self._add(_Work(self.current.past, writes, _addresses(targets), again))
                else:
                    self.note_prompt(new for new, old in zip(targets, before, strict=True) if not new.equal(old))
            return result

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Memory can hold only one stream's view, so threads take turns."""
        with self._lock:
            try:
                yield
            finally:
                self._show(self._owners_stream.past)

    def _overtake(self, works: list[_Work], written: Iterable[torch.Tensor]) -> None:
        addresses = _addresses(written)
        self._overtaken.update(work for work in works if work.reads & addresses)

    def _add(self, work: _Work) -> None:
        self._delayed.append(work)
        self._shown.append(work)
        self.current.past |= {work}

    def _show(self, past: Past) -> None:
        wanted = [one for one in self._delayed if one in past]
        if wanted != self._shown:
            hidden = [write for work in self._shown for write in work.writes]
            with _unwatched():
                for write in [*reversed(hidden), *(write for work in wanted for write in work.writes)]:
                    write.swap()
            self._shown = wanted


def _addresses(tensors: Iterable[torch.Tensor]) -> frozenset[int]:
    return frozenset(tensor.untyped_storage().data_ptr() for tensor in tensors)


@contextlib.contextmanager
def _unwatched() -> Iterator[None]:
    with without_dispatch_modes(), torch.inference_mode():
        yield
