import contextlib
from collections.abc import Iterator

import torch

from warpvet.worker.devices.base import Device
from warpvet.worker.monitors.streams import OtherWork
from warpvet.worker.scenarios.base import Scenario


@contextlib.contextmanager
def side_stream(device: Device) -> Iterator[None]:
    try:
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream) if device.is_gpu else stream:
            yield
    finally:
        if not device.has_faulted():
            device.synchronize()


class LateInput(Scenario):
    """A kernel that launches on another stream than the caller's reads the earlier call's values."""

    name = "late_input"
    description = "on a side stream that delivers the inputs late"
    gate = "SYN-01"
    level = "drop-in"
    least_earlier_calls = 1
    other_work: OtherWork = "free"

    @classmethod
    def applies_to(cls, device: Device) -> bool:
        return device.runs_kernels

    def around(self) -> contextlib.AbstractContextManager[None]:
        return side_stream(self.device)

    def before_inputs_arrive(self) -> None:
        self.device.delay_current_stream()
