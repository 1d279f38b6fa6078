"""Finds the floats among a constructor's or a call's arguments, and gives them other values."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from warpvet.protocol.messages import FloatArgument
from warpvet.worker.model.build import InitCall


def floats_in(arguments: Any, names: Sequence[str]) -> dict[str, float]:
    found: dict[str, float] = {}
    _map_floats(arguments, names, found.setdefault)
    return {name: value for name, value in found.items() if math.isfinite(value)}


def with_argument(arguments: Any, names: Sequence[str], argument: FloatArgument) -> Any:
    return _map_floats(arguments, names, lambda name, value: argument.value if name == argument.name else value)


def other_value(stated: float) -> float:
    """It keeps the sign, and a probability stays one. An epsilon is made so large that leaving it out shows."""
    return 0.75 * stated if abs(stated) > 0.02 else 0.125 if stated == 0 else math.copysign(1 / 16, stated)


def _map_floats(arguments: Any, names: Sequence[str], change: Callable[[str, float], float]) -> Any:
    def visit(name: str, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(visit(f"{name}[{index}]", item) for index, item in enumerate(value))
        return change(name, value) if type(value) is float else value

    if isinstance(arguments, InitCall):
        return InitCall(
            tuple(_map_floats(arguments.positional, names, change)), _map_floats(arguments.keywords, (), change)
        )
    if isinstance(arguments, dict):
        return {name: visit(name, value) for name, value in arguments.items()}
    return [visit(names[at] if at < len(names) else f"arg{at}", value) for at, value in enumerate(arguments or ())]
