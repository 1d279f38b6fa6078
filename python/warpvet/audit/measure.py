"""The half of `sizing` that runs in a worker. It imports PyTorch, so nothing else here may import it."""

from typing import NoReturn

from warpvet.worker.device import Device
from warpvet.worker.failures import Obstacle
from warpvet.worker.outline import Outline
from warpvet.worker.problem import SourceProblem


def answer(problem: str) -> NoReturn:
    """An obstacle ends the check at once, and its text comes back as the reason."""
    footprint = Outline(SourceProblem(problem), Device("cpu")).footprint({})
    raise Obstacle(f"footprint {footprint['bytes']:.0f} {footprint['largest']:.0f}")
