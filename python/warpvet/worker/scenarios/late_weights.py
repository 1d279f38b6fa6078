"""Work that reads only weights gives the same bytes in every call, so a missing wait shows only once they change."""

import contextlib
from typing import Any

from warpvet.worker.devices.torch_internals import without_dispatch_modes
from warpvet.worker.monitors.streams import OtherWork
from warpvet.worker.scenarios.base import PendingCall
from warpvet.worker.scenarios.changed_weights import LoadedWeights
from warpvet.worker.scenarios.late_input import side_stream


class _LoadedOnSideStream(LoadedWeights):
    level = "drop-in"
    other_work: OtherWork = "free"

    def around(self) -> contextlib.AbstractContextManager[Any]:
        return side_stream(self.device)


class LateLoad(_LoadedOnSideStream):
    name = "late_load"
    description = "on a side stream that delivers new weights late"

    def before(self, call: PendingCall) -> None:
        with without_dispatch_modes():
            self._weights = [(weight.data, weight.data.clone()) for weight in call.weights]
        super().before(call)

    def hold_back(self) -> None:
        with without_dispatch_modes():
            self._arriving = [weight.clone() for weight, _ in self._weights]
            for weight, old in self._weights:
                weight.copy_(old)
        self.device.synchronize()
        self.device.delay_current_stream()
        with self.device.in_call():
            for (weight, _), new in zip(self._weights, self._arriving, strict=True):
                weight.copy_(new)


class LateDefaultAfterLoad(_LoadedOnSideStream):
    name = "late_default_after_load"
    description = "with new weights, on a side stream, with the default stream held back"
    other_work = "default delayed"

    def hold_back(self) -> None:
        self.device.synchronize()
        self.device.delay_default_stream()
