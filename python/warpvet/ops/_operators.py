"""The two passes as PyTorch operators, which take Inputs, cu_seqlens and Settings, spread out."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from warpvet._native import UsageError
from warpvet.ops import _passes
from warpvet.ops._call import TENSORS, Inputs, Settings
from warpvet.ops._passes import Made
from warpvet.ops._places import Place

_TENSORS = len(TENSORS)
_TYPES = {Tensor: "Tensor", Tensor | None: "Tensor?", str: "str", float | None: "float?", bool: "bool"}
_FIELDS = Inputs.__annotations__ | {"cu_seqlens": Tensor | None} | Settings.__annotations__
CALL = ", ".join(f"{_TYPES[kind]} {name}" for name, kind in _FIELDS.items())


def split(arguments: Sequence[Any]) -> tuple[Inputs, Tensor | None, Settings]:
    return Inputs(*arguments[: _TENSORS - 1]), arguments[_TENSORS - 1], Settings(*arguments[_TENSORS:])


def _filled(made: Made) -> tuple[Tensor, ...]:
    """An operator returns a tensor even where none was asked for."""
    return tuple(made[0].new_empty(0, dtype=torch.float32) if one is None else one for one in made)


def _forward(*arguments: Any) -> tuple[Tensor, ...]:
    return _filled(_passes.forward(*split(arguments))[0])


def _fake_forward(*arguments: Any) -> tuple[Tensor, ...]:
    inputs, cu_seqlens, settings = split(arguments)
    if inputs.q.ndim != 4 or inputs.v.ndim != 4:
        raise UsageError(f"q and v must have shape [B, T, H, D], and have {inputs.q.shape} and {inputs.v.shape}")
    # These two may be symbols, and decide no size.
    settings = settings._replace(scale=None, lower_bound=None)
    return _filled(_passes.make_results(Place(inputs.q.device), inputs, cu_seqlens, settings))


def _backward(
    d_o: Tensor, d_state: Tensor | None, d_key_sum: Tensor | None, saved: Tensor, wanted: list[bool], *arguments: Any
) -> list[Tensor]:
    gradients = _passes.backward((d_o, d_state, d_key_sum), saved, wanted, *split(arguments))
    return [one for one in gradients if one is not None]


def _fake_backward(
    d_o: Tensor, d_state: Tensor | None, d_key_sum: Tensor | None, saved: Tensor, wanted: list[bool], *arguments: Any
) -> list[Tensor]:
    return [one.new_empty(one.shape) for one, is_wanted in zip(arguments, wanted, strict=False) if is_wanted]


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    ctx.save_for_backward(output[3], *inputs[:_TENSORS])
    ctx.settings = Settings(*inputs[_TENSORS:])
    # Zeros for the saved bytes would be as large as they are.
    ctx.set_materialize_grads(False)


def differentiate(
    incoming: Sequence[Tensor | None], saved: Tensor, wanted: list[bool], tensors: Sequence[Any], settings: Settings
) -> list[Tensor | None]:
    """The gradient of each input that is `wanted`."""
    d_o, d_state, d_key_sum = incoming[:3]
    if not settings.for_backward:
        # Under vmap, and in an exported graph, the forward cannot see that gradients will be wanted.
        settings = settings._replace(for_backward=True)
        saved = forward(*tensors, *settings)[3]
    v = Inputs(*tensors[:-1]).v
    d_o = v.new_zeros(()).expand(v.shape) if d_o is None else d_o
    incoming = d_o, d_state if settings.keeps_state else None, d_key_sum if settings.normalize else None
    gradients = iter(_backward_operator(*incoming, saved, wanted, *tensors, *settings))
    return [next(gradients) if is_wanted else None for is_wanted in wanted]


def _differentiate_saved(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
    saved, *tensors = ctx.saved_tensors
    gradients = differentiate(incoming, saved, list(ctx.needs_input_grad[: _TENSORS - 1]), tensors, ctx.settings)
    return *gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients))


forward = torch.library.custom_op(
    "warpvet::recurrence", _forward, mutates_args=(), schema=f"({CALL}) -> (Tensor, Tensor, Tensor, Tensor)"
)
_backward_operator = torch.library.custom_op(
    "warpvet::recurrence_backward",
    _backward,
    mutates_args=(),
    schema=f"(Tensor d_o, Tensor? d_state, Tensor? d_key_sum, Tensor saved, bool[] wanted, {CALL}) -> Tensor[]",
)
forward.register_fake(_fake_forward)
_backward_operator.register_fake(_fake_backward)
forward.register_autograd(_differentiate_saved, setup_context=_save)
