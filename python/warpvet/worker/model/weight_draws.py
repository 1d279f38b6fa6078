"""Spares a model's constructor the drawing of large weights that it has drawn before."""

from typing import Any

import torch

from warpvet.worker.model.operations import Operation, OperationMode

_FILLS = (torch.ops.aten.uniform_.default, torch.ops.aten.normal_.default)
_LEAST_ELEMENTS = 1 << 20
_MOST_BYTES = 768 << 20


class WeightDraws(OperationMode):
    """A check builds its model dozens of times after one seed, and a copy is several times as quick as a draw."""

    def __init__(self) -> None:
        super().__init__()
        # By all that decides a draw: its values, and the generator's state after it.
        self._known: dict[tuple[Any, ...], tuple[torch.Tensor, torch.Tensor]] = {}

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        if operation not in _FILLS or kwargs.get("generator") is not None or not _is_large_on_host(args[0]):
            return operation(*args, **kwargs)
        weight, generator = args[0], torch.default_generator
        key = operation, weight.dtype, weight.shape, weight.stride(), args[1:], bytes(generator.get_state().tolist())
        if key in self._known:
            values, state = self._known[key]
            generator.set_state(state)
            return weight.copy_(values)
        operation(*args, **kwargs)
        if weight.nbytes + sum(values.nbytes for values, _ in self._known.values()) <= _MOST_BYTES:
            self._known[key] = weight.detach().clone(), generator.get_state()
        return weight


def _is_large_on_host(weight: torch.Tensor) -> bool:
    return weight.is_cpu and weight.numel() >= _LEAST_ELEMENTS
