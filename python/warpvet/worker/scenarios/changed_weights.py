"""The weights change after a first call, in each of the ways that training and loading change them."""

from typing import Literal

import torch

from warpvet.worker.devices.torch_internals import without_dispatch_modes
from warpvet.worker.model.recipe import Recipe
from warpvet.worker.narrow_floats import is_narrow
from warpvet.worker.scenarios.base import PendingCall, Scenario


def _changed(weight: torch.Tensor) -> torch.Tensor:
    """It goes element by element, so it suits a transposed or packed weight too. No norm can undo it."""
    if is_narrow(weight.dtype):
        return _changed(weight.float()).to(weight.dtype)
    return torch.where(weight > 0, weight / 2, weight).masked_fill(weight == 0, 0.125)


class _ChangedWeights(Scenario):
    changes_weights = True

    def model_to_use(self, recipe: Recipe) -> Literal["new"]:
        return "new"

    def before(self, call: PendingCall) -> None:
        with torch.no_grad():
            call.run({label: tensor.clone() for label, tensor in call.inputs.items()})
            with without_dispatch_modes():
                self._change(call.model, call.weights)

    def _change(self, model: torch.nn.Module, weights: list[torch.Tensor]) -> None:
        raise NotImplementedError


class LoadedWeights(_ChangedWeights):
    name = "loaded_weights"
    description = "after a call, and then load_state_dict"

    def _change(self, model: torch.nn.Module, weights: list[torch.Tensor]) -> None:
        new, saved = {id(weight): _changed(weight) for weight in weights}, model.state_dict(keep_vars=True)
        for weight in weights:
            if not any(weight is one for one in saved.values()):
                weight.copy_(new[id(weight)])
        model.load_state_dict({name: new.get(id(one), one) for name, one in saved.items()}, strict=False)


class SteppedWeights(_ChangedWeights):
    name = "stepped_weights"
    description = "after a call, and then an optimiser's step"

    def _change(self, model: torch.nn.Module, weights: list[torch.Tensor]) -> None:
        leaves = [weight.detach() for weight in weights]
        for leaf in leaves:
            leaf.grad = leaf - _changed(leaf)
        model.train()
        if leaves:
            torch.optim.SGD(leaves, lr=1, foreach=False).step()
        model.train(self.probe.train)


class OverwrittenWeights(_ChangedWeights):
    """A write through `data` does not move the version that a cache may go by."""

    name = "overwritten_weights"
    description = "after a call, and then param.data.copy_"
    level = "drop-in"

    def _change(self, model: torch.nn.Module, weights: list[torch.Tensor]) -> None:
        for weight in weights:
            weight.data.copy_(_changed(weight))
