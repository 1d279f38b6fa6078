from warpvet.worker.scenarios.late_input import LateInput


class LateDefault(LateInput):
    """A kernel that waits for its inputs on the host, as `item` does, may still launch on the default stream."""

    name = "late_default"
    description = "on a side stream, with the default stream held back"
    other_work = "default delayed"

    def before_inputs_arrive(self) -> None:
        self.device.delay_default_stream()
