from typing import Literal

from warpvet.worker.devices.heap import Placement
from warpvet.worker.model.recipe import Recipe
from warpvet.worker.scenarios.base import Scenario
from warpvet.worker.scenarios.gradients import Gradients


class GuardEnd(Scenario):
    """Every tensor ends against unmapped memory, so that a read past it faults."""

    name = "guard_end"
    placement: Placement = "guard_end"

    def model_to_use(self, recipe: Recipe) -> Literal["shared", "new"]:
        # Weights are placed against guard pages before their first use, since a kernel may keep their addresses.
        return "shared" if recipe.slow_to_build else "new"


class GuardStart(GuardEnd):
    """Every tensor starts against unmapped memory."""

    name = "guard_start"
    placement = "guard_start"


class GuardExact(GuardEnd):
    """Every tensor's very last byte lies against unmapped memory, at the cost of its alignment."""

    name = "guard_exact"
    level = "general"
    placement = "guard_exact"


class GuardEndBackward(GuardEnd, Gradients):
    name = "guard_end_backward"


class GuardStartBackward(GuardStart, Gradients):
    name = "guard_start_backward"
