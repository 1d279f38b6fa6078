import contextlib
import threading
import time
from collections.abc import Iterator

from warpvet.protocol.channel import Channel
from warpvet.protocol.messages import Compiling, NewCall


class Clock:
    """Tells the judge when time goes to compiling or to our own set-up, which have a longer deadline."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._depth = 0
        self._blocked_in_pauses = 0.0

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._move(1)
        try:
            yield
        finally:
            self._move(-1)

    def begin_call(self) -> None:
        """Each call of the kernel gets the whole timeout."""
        with self._lock:
            self._channel.send(NewCall())

    def blocked_seconds(self) -> float:
        """It advances while the process waits for something, such as the GPU. Read it outside a pause."""
        return _off_the_cores() - self._blocked_in_pauses

    def _move(self, step: int) -> None:
        with self._lock:
            if 0 in (self._depth, self._depth + step):
                self._blocked_in_pauses -= step * _off_the_cores()
            self._depth += step
            self._channel.send(Compiling(active=self._depth > 0))


def _off_the_cores() -> float:
    return time.monotonic() - time.process_time()
