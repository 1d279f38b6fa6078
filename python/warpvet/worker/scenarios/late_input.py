import contextlib
from typing import Any

import torch

from warpvet.worker.devices.base import Device
from warpvet.worker.monitors.streams import delay_current_stream
from warpvet.worker.scenarios.base import Scenario


class LateInput(Scenario):
    """A kernel that launches on another stream than the caller's reads the earlier call's values."""

    name = "late_input"
    description = "on a side stream that delivers the inputs late"
    gate = "SYN-01"
    level = "drop-in"
    least_earlier_calls = 1
    other_work = "free"

    @classmethod
    def applies_to(cls, device: Device) -> bool:
        return device.is_gpu

    def around(self) -> contextlib.AbstractContextManager[Any]:
        return torch.cuda.stream(torch.cuda.Stream())

    def before_inputs_arrive(self) -> None:
        delay_current_stream(self.device)
