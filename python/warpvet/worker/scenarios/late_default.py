from warpvet.worker.devices.cuda.queues import has_one_queue
from warpvet.worker.scenarios.late_input import LateInput


class LateDefault(LateInput):
    """A kernel that waits for its inputs on the host, as `item` does, may still launch on the default stream."""

    name = "late_default"
    description = "on a side stream, with the default stream held back"
    other_work = "default delayed"

    def before_inputs_arrive(self) -> None:
        # A kernel that is seen to use that stream is started again with more queues.
        if not (self.device.is_gpu and has_one_queue()):
            self.device.delay_default_stream()
