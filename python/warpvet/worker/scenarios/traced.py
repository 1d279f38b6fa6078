from warpvet.protocol.messages import Observations
from warpvet.worker.model.results import Labelled
from warpvet.worker.monitors.streams import StreamWatch
from warpvet.worker.monitors.trace import Trace
from warpvet.worker.scenarios.base import Scenario


class Traced(Scenario):
    """Follows who wrote the output through the call."""

    name = "traced"
    # A poison makes a write of zeros show. It is a tiny number, since NaN would hide what is added to it.
    poison = 0x02

    _trace: Trace

    def start_trace(self, inputs: Labelled, muted: bool) -> Trace:
        self._trace = Trace(self.device, {tensor.dtype for tensor in inputs.values()}, distorts_reads=muted)
        self._trace.look(inputs.values())
        return self._trace

    def after(self, outputs: Labelled, streams: StreamWatch, seen: Observations) -> None:
        # Another thread's PyTorch operations would pass for a kernel, and so would NumPy's on the simulator.
        hidden = (streams.started_threads or not self.device.is_gpu) and not seen.launches
        through_reads = self._trace.may_come_from_reads(outputs.values())
        directly = self._trace.depends_on_own_work(outputs.values())
        seen.own_work = (directly or through_reads) and not hidden
        seen.work_was_read = through_reads and not directly
