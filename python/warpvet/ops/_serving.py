"""Calls that read their states from a pool, or write them in place. They have no backward."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from warpvet.ops import _eager, _operators, _passes
from warpvet.ops._call import Inputs, Settings, Slots
from warpvet.ops._places import Place


def run(tensors: Sequence[Tensor | None], slots: Slots, settings: Settings) -> Sequence[Any]:
    """Gives o, and the final state if it is asked for and is not written in place."""
    if not _eager.are_plain([one for one in (*tensors, *slots) if one is not None]):
        operator = _in_place if settings.inplace_final_state else _from_pool
        return operator(*slots, *tensors, *settings)  # type: ignore[no-any-return]
    inputs = Inputs._make(tensors[:-1])
    made = _passes.forward(inputs, tensors[-1], settings, slots)[0]
    if settings.inplace_final_state and inputs.initial_state is not None:
        torch.autograd.graph.increment_version(inputs.initial_state)
    return made[:2]


def _filled(made: _passes.Made) -> tuple[Tensor, Tensor]:
    return made[0], made[0].new_empty(0, dtype=torch.float32) if made[1] is None else made[1]


def _forward(indices: Tensor | None, accepted: Tensor | None, *arguments: Any) -> tuple[Tensor, Tensor]:
    return _filled(_passes.forward(*_operators.split(arguments), Slots(indices, accepted))[0])


def _fake_forward(indices: Tensor | None, accepted: Tensor | None, *arguments: Any) -> tuple[Tensor, Tensor]:
    inputs, cu_seqlens, settings = _operators.split(arguments)
    # These two may be symbols, and decide no size.
    settings = settings._replace(scale=None, lower_bound=None)
    return _filled(_passes.make_results(Place(inputs.q.device), inputs, cu_seqlens, settings, Slots(indices, accepted)))


def _define(name: str, is_in_place: bool) -> Any:
    call = (
        _operators.CALL.replace("Tensor? initial_state", "Tensor(a!)? initial_state")
        if is_in_place
        else _operators.CALL
    )
    operator = torch.library.custom_op(
        f"warpvet::{name}",
        _forward,
        mutates_args=("initial_state",) if is_in_place else (),
        schema=f"(Tensor? ssm_state_indices, Tensor? num_accepted_tokens, {call}) -> (Tensor, Tensor)",
    )
    operator.register_fake(_fake_forward)
    return operator


_from_pool = _define("recurrence_from_pool", is_in_place=False)
_in_place = _define("recurrence_in_place", is_in_place=True)
