from typing import Literal

import torch

from warpvet.worker.model.recipe import Recipe
from warpvet.worker.scenarios.base import PendingCall, Scenario


class AfterTraining(Scenario):
    """What a call in train mode updates, such as running statistics, must reach the next call in eval mode."""

    name = "after_training"
    description = "after one call in train mode"

    def model_to_use(self, recipe: Recipe) -> Literal["new"]:
        return "new"

    def before(self, call: PendingCall) -> None:
        with torch.no_grad():
            call.model.train()
            call.run({label: tensor.clone() for label, tensor in call.inputs.items()})
        call.model.eval()
