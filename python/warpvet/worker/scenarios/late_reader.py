from warpvet.worker.devices.base import Device
from warpvet.worker.scenarios.base import Scenario


class LateReader(Scenario):
    """A stream that uses another's tensor runs late, so that the other may reuse that memory first."""

    name = "late_reader"
    description = "with the readers of another stream's tensors held back, and memory that has no record_stream reused"
    gate = "SYN-01"
    least_earlier_calls = 1
    other_work = "readers delayed"

    @classmethod
    def applies_to(cls, device: Device) -> bool:
        return device.runs_kernels
