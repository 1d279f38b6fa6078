import torch

from warpvet.worker.scenarios.base import Scenario


class Mismatched(Scenario):
    """One input is made a step longer along one axis, so that it fits nothing else."""

    name = "mismatched"
    level = "general"

    def change_inputs(self, tensors: list[torch.Tensor]) -> None:
        tensor, axis = tensors[self.probe.misfit_input], self.probe.misfit_axis
        if axis < tensor.dim():
            tensors[self.probe.misfit_input] = torch.cat([tensor, tensor.narrow(axis, 0, 1)], axis)
