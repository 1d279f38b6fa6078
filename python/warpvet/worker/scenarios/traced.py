from warpvet.protocol.messages import Observations
from warpvet.worker.model.results import Labelled
from warpvet.worker.monitors.streams import StreamWatch
from warpvet.worker.monitors.trace import Trace
from warpvet.worker.scenarios.base import Scenario


class Traced(Scenario):
    """Follows who wrote the output through the call."""

    name = "traced"
    # A poison makes a write of zeros show.
    poison = 0xFF

    _trace: Trace

    def start_trace(self, inputs: Labelled) -> Trace:
        self._trace = Trace(self.device)
        self._trace.depends_on_own_work(inputs.values())
        return self._trace

    def after(self, outputs: Labelled, streams: StreamWatch, seen: Observations) -> None:
        # Another thread's PyTorch operations are not seen, and would pass for a kernel.
        hidden = streams.started_threads and not seen.launches
        seen.own_work = self._trace.depends_on_own_work(outputs.values()) and not hidden
