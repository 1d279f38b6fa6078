import torch

from warpvet.protocol.messages import Observations
from warpvet.worker.devices.jobs import Fingerprints
from warpvet.worker.devices.torch_internals import without_dispatch_modes
from warpvet.worker.model.results import INCOMING_GRADIENT, Labelled, gradients
from warpvet.worker.monitors.streams import StreamWatch
from warpvet.worker.scenarios.base import PendingCall, Scenario


class Gradients(Scenario):
    """Each output is given a random gradient, and those of the inputs and weights are results."""

    name = "gradients"
    description = "with a backward pass"
    differentiates = may_be_refused = True


class PoisonsBackward(Gradients):
    """Runs with different bytes in fresh memory, whose gradients are compared with each other."""

    name = "poisons_backward"
    is_rerun = True


class RepeatsBackward(Gradients):
    """Several runs, whose gradients are compared with each other."""

    name = "repeats_backward"
    is_rerun = True


class SecondBackward(Gradients):
    name = "second_backward"
    description = "in a second backward pass over the same graph"
    level = "drop-in"

    def backward(self, outputs: Labelled, leaves: Labelled, incoming: Labelled) -> dict[str, torch.Tensor | None]:
        gradients(outputs, leaves, {label: -2 * one for label, one in incoming.items()}, retain_graph=True)
        return gradients(outputs, leaves, incoming)


class SecondForward(Gradients):
    """A layer may be used twice in one graph, so what a forward saves must outlast the next one."""

    name = "second_forward"
    description = "with another forward pass before the backward pass"
    level = "drop-in"

    def before(self, call: PendingCall) -> None:
        self._call = call

    def backward(self, outputs: Labelled, leaves: Labelled, incoming: Labelled) -> dict[str, torch.Tensor | None]:
        self._call.run_inside({label: _reordered(one) for label, one in self._call.inputs.items()})
        return gradients(outputs, leaves, incoming)


def _reordered(tensor: torch.Tensor) -> torch.Tensor:
    """Its values stay in their range. One that takes no gradient may have a structure, and keeps it."""
    if not tensor.requires_grad:
        return tensor.clone()
    axes = [axis for axis in range(tensor.dim()) if tensor.size(axis) > 1]
    # It is no leaf, since a forward may work in place.
    return tensor.detach().requires_grad_().flip(axes[:1])


class SharedGradient(Gradients):
    """Autograd gives one incoming gradient to both sides of a sum, so a backward must leave it as it is."""

    name = "shared_gradient"
    description = "with a backward pass whose incoming gradient is used again"
    level = "drop-in"

    _incoming: tuple[list[torch.Tensor], Fingerprints] | None = None

    def backward(self, outputs: Labelled, leaves: Labelled, incoming: Labelled) -> dict[str, torch.Tensor | None]:
        with without_dispatch_modes():
            self._incoming = list(incoming.values()), Fingerprints(list(incoming.values()))
        return gradients(outputs, leaves, incoming)

    def after(self, outputs: Labelled, streams: StreamWatch, seen: Observations) -> None:
        if self._incoming and Fingerprints(self._incoming[0]).changes_since(self._incoming[1]):
            seen.changed_inputs.append(INCOMING_GRADIENT)
            seen.changed_by_backward.append(INCOMING_GRADIENT)
