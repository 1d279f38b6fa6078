from typing import Literal

from warpvet.worker.model.recipe import Recipe
from warpvet.worker.scenarios.base import Scenario


class Reshaped(Scenario):
    """The judge has just called the same model at the probe's `earlier_sizes`."""

    name = "reshaped"
    description = "after a call of the same model at smaller sizes"
    may_be_refused = True
    level = "general"

    def model_to_use(self, recipe: Recipe) -> Literal["kept"]:
        return "kept"
