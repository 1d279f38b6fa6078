"""Holds back streams and threads, so that work which is not ordered on the caller's stream shows every time."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, Literal

from warpvet.worker.devices.base import Device
from warpvet.worker.devices.jobs import Fingerprints
from warpvet.worker.model.results import Labelled

_THREAD_DELAY_SECONDS = 0.06
_THREAD_WAIT_SECONDS = 0.5
# A kernel that waits after each of its launches waits out every delay.
_MOST_RENEWALS = 16
_DEFAULT_STREAM = 0


# What becomes of work on other streams and threads. It is waited for, left alone, or held back. Or only those
# streams are held back that use another's tensors, the caller's among them, or only the default one.
OtherWork = Literal["awaited", "free", "delayed", "readers delayed", "default delayed"]


class StreamWatch:
    """For one call, on the stream that is current now."""

    def __init__(self, device: Device, other_work: OtherWork = "awaited") -> None:
        self._device = device
        self._other_work = other_work
        self._caller = self._device.current_stream()
        self._delayed = {self._caller}
        self.started_threads = self.used_other_streams = False
        self._renewals = _MOST_RENEWALS if other_work == "default delayed" else 0
        self._old_threads = set(threading.enumerate())

    @property
    def awaits_others(self) -> bool:
        return self._other_work == "awaited"

    @property
    def delays_others(self) -> bool:
        return self._other_work == "delayed"

    @property
    def delays_readers(self) -> bool:
        return self._other_work == "readers delayed"

    def before_work(self) -> None:
        stream = self._device.current_stream()
        self.used_other_streams |= stream != self._caller
        if stream == _DEFAULT_STREAM:
            self.renew_default_delay()
        if stream == self._caller or self._other_work not in ("awaited", "delayed") or self._device.is_capturing():
            return
        if self._other_work == "awaited":
            # A missing wait must not show by chance, as some other fault.
            self._device.synchronize()
        elif stream not in self._delayed:
            self._delayed.add(stream)
            self._device.delay_current_stream()

    def renew_default_delay(self) -> None:
        """The host may have waited out the last one, as it does in `cudaMemcpy`."""
        if self._renewals and not self._device.is_capturing():
            self._renewals -= 1
            self._device.delay_default_stream()

    @contextlib.contextmanager
    def watching_threads(self) -> Iterator[None]:
        def on_start(*event: Any) -> None:
            sys.setprofile(None)
            self.started_threads = True
            if self.delays_others:
                time.sleep(_THREAD_DELAY_SECONDS)

        threading.setprofile(on_start)
        try:
            yield
        finally:
            threading.setprofile(None)

    def find_late_work(self, outputs: Labelled) -> str:
        """Says how an output changes after the caller was free to read it. Empty if none does."""
        threads = [thread for thread in threading.enumerate() if thread not in self._old_threads]
        if not threads and self._other_work not in ("delayed", "default delayed"):
            return ""
        tensors = list(outputs.values())
        on_return = Fingerprints(tensors).values
        limit = time.monotonic() + _THREAD_WAIT_SECONDS
        for thread in threads:
            with contextlib.suppress(
                RuntimeError, AssertionError
            ):  # A thread that Python did not start cannot be joined.
                thread.join(max(0.0, limit - time.monotonic()))
        self._device.synchronize()
        if Fingerprints(tensors).values == on_return:
            return ""
        return f"the output changes after the call returns, through another {'thread' if threads else 'stream'}"
