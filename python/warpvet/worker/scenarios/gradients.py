import torch

from warpvet.protocol.messages import Observations
from warpvet.worker.devices.jobs import Fingerprints
from warpvet.worker.model.results import INCOMING_GRADIENT, Labelled
from warpvet.worker.monitors.streams import StreamWatch
from warpvet.worker.scenarios.base import Scenario


class Gradients(Scenario):
    """Each output is given a random gradient, and those of the inputs and weights are results."""

    name = "gradients"
    description = "with a backward pass"
    differentiates = may_be_refused = True


class SharedGradient(Gradients):
    """Autograd gives one incoming gradient to both sides of a sum, so a backward must leave it as it is."""

    name = "shared_gradient"
    description = "with a backward pass whose incoming gradient is used again"
    level = "drop-in"

    _incoming: tuple[list[torch.Tensor], Fingerprints] | None = None

    def before_backward(self, gradients: list[torch.Tensor]) -> None:
        self._incoming = gradients, Fingerprints(gradients)

    def after(self, outputs: Labelled, streams: StreamWatch, seen: Observations) -> None:
        if self._incoming and Fingerprints(self._incoming[0]).changes_since(self._incoming[1]):
            seen.changed_inputs.append(INCOMING_GRADIENT)
            seen.changed_by_backward.append(INCOMING_GRADIENT)
