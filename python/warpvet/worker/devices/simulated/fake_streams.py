"""PyTorch's classes of streams and events, over the simulator's."""

import contextlib
from collections.abc import Callable
from typing import Any, ClassVar

import torch

from warpvet.worker.devices.simulated import streams

GPU = torch.device("cuda", 0)


class Stream:
    order: ClassVar[streams.Streams]
    device, device_index, priority = GPU, 0, 0

    def __init__(self, *args: Any, stream_id: int | None = None, **kwargs: Any) -> None:
        self.cuda_stream = self.stream_id = self.order.create().handle if stream_id is None else stream_id
        self._entered: list[streams.Stream] = []

    @property
    def simulated(self) -> streams.Stream:
        return self.order.find(self.stream_id) or self.order.default

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.stream_id == self.stream_id

    def __hash__(self) -> int:
        return self.stream_id

    def __enter__(self) -> "Stream":
        self._entered.append(self.order.current)
        self.order.current = self.simulated
        return self

    def __exit__(self, *error: object) -> None:
        self.order.current = self._entered.pop()

    def synchronize(self) -> None:
        self.order.synchronize(self.order.record(self.simulated))

    def query(self) -> bool:
        """Whoever asks may be polling, so the work is let finish."""
        self.synchronize()
        return True

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: "Event") -> None:
        event.wait(self)

    def wait_stream(self, other: "Stream") -> None:
        self.wait_event(other.record_event())


class ExternalStream(Stream):
    def __init__(self, stream_ptr: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(stream_id=stream_ptr)


class StreamContext(contextlib.ExitStack):
    def __init__(self, stream: Stream | None) -> None:
        super().__init__()
        self.stream = stream

    def __enter__(self) -> "StreamContext":
        self.enter_context(self.stream or contextlib.nullcontext())
        return self


class Event:
    device = GPU

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._past: streams.Past = frozenset()

    def record(self, stream: Stream | None = None) -> None:
        self._past = Stream.order.record((stream or _current()).simulated)

    def wait(self, stream: Stream | None = None) -> None:
        Stream.order.wait((stream or _current()).simulated, self._past)

    def synchronize(self) -> None:
        Stream.order.synchronize(self._past)

    def query(self) -> bool:
        self.synchronize()
        return True

    def elapsed_time(self, end: "Event") -> float:
        """The simulator models no time."""
        return 1.0


def _current(device: Any = None) -> Stream:
    return Stream(stream_id=Stream.order.current.handle)


def _set_current(stream: Stream) -> None:
    Stream.order.current = stream.simulated


def _default(device: Any = None) -> Stream:
    return Stream(stream_id=0)


def _synchronize(device: Any = None) -> None:
    Stream.order.synchronize()


# By their names in torch.cuda and torch.accelerator.
CLASSES = Stream, ExternalStream, Event, StreamContext
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "current_stream": _current,
    "default_stream": _default,
    "set_stream": _set_current,
    "stream": StreamContext,
    "synchronize": _synchronize,
}
