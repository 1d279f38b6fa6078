from warpvet.worker.devices.base import Device
from warpvet.worker.scenarios.base import Scenario


class LateOutput(Scenario):
    """Every other stream and thread runs late, and the output must be final on the caller's all the same."""

    name = "late_output"
    description = "with other streams held back, and memory that has no record_stream reused"
    gate = "SYN-01"
    least_earlier_calls = 1
    other_work = "delayed"

    @classmethod
    def applies_to(cls, device: Device) -> bool:
        return device.runs_kernels
