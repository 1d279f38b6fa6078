"""Holds back streams and threads, so that work which is not ordered on the caller's stream shows every time."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import torch

from warpvet import _native
from warpvet.worker.device import Device, Fingerprints
from warpvet.worker.results import Labelled

_DELAY_MILLISECONDS = 60
_THREAD_WAIT_SECONDS = 0.5


class Timing:
    """For one call, on the stream that is current now."""

    def __init__(self, device: Device, scenario: str) -> None:
        self._device = device
        self._scenario = scenario
        self._caller = self._stream()
        self._delayed = {self._caller}
        self.started_threads = self.used_other_streams = False
        self._old_threads = set(threading.enumerate())

    def _stream(self) -> int:
        return torch._C._cuda_getCurrentRawStream(self._device.ordinal) if self._device.is_gpu else 0

    def delay_current_stream(self) -> None:
        _native.delay_stream(self._device.ordinal, self._stream(), _DELAY_MILLISECONDS)

    def before_work(self) -> None:
        stream = self._stream()
        self.used_other_streams |= stream != self._caller
        if stream == self._caller or self._scenario == "late_input" or torch.cuda.is_current_stream_capturing():
            return
        if self._scenario != "late_output":
            # Elsewhere a missing wait must not show by chance, as some other fault.
            self._device.synchronize()
        elif stream not in self._delayed:
            self._delayed.add(stream)
            self.delay_current_stream()

    @contextlib.contextmanager
    def watching_threads(self) -> Iterator[None]:
        def on_start(*event: Any) -> None:
            sys.setprofile(None)
            self.started_threads = True
            if self._scenario == "late_output":
                time.sleep(_DELAY_MILLISECONDS / 1000)

        threading.setprofile(on_start)
        try:
            yield
        finally:
            threading.setprofile(None)

    def find_late_work(self, outputs: Labelled) -> str | None:
        """Whether an output changes after the caller was free to read it."""
        threads = [thread for thread in threading.enumerate() if thread not in self._old_threads]
        if not threads and self._scenario != "late_output":
            return None
        tensors = list(outputs.values())
        on_return = Fingerprints(tensors).values
        limit = time.monotonic() + _THREAD_WAIT_SECONDS
        for thread in threads:
            with contextlib.suppress(RuntimeError, AssertionError):  # One that Python did not start.
                thread.join(max(0.0, limit - time.monotonic()))
        self._device.synchronize()
        if Fingerprints(tensors).values == on_return:
            return None
        return f"the output changes after the call returns, through another {'thread' if threads else 'stream'}"
