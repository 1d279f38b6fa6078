"""The two passes as PyTorch operators, which take Inputs, cu_seqlens and Settings, spread out.

PyTorch's dispatcher costs more than the kernels of a small call, so plain eager calls go round it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from warpvet._native import UsageError
from warpvet.ops import _passes
from warpvet.ops._call import Inputs, Settings
from warpvet.ops._passes import Made

_TENSORS = len(Inputs._fields) + 1
_TYPES = {Tensor: "Tensor", Tensor | None: "Tensor?", str: "str", float | None: "float?", bool: "bool"}
_FIELDS = Inputs.__annotations__ | {"cu_seqlens": Tensor | None} | Settings.__annotations__
_CALL = ", ".join(f"{_TYPES[kind]} {name}" for name, kind in _FIELDS.items())
# True of meta tensors, subclasses and the wrappers of transforms, and of every tensor under a dispatch mode.
_is_special = getattr(torch._C, "_dispatch_isTensorSubclassLike", lambda _: True)


def run(tensors: Sequence[Tensor | None], settings: Settings) -> Sequence[Tensor]:
    """It starts with o, the final state and the final sum of keys."""
    if not _are_plain(tensors):
        return _forward_operator(*tensors, *settings)  # type: ignore[no-any-return]
    if settings.for_backward:
        return _Eager.apply(*tensors, settings)  # type: ignore[no-any-return]
    return _forward(*tensors, *settings)


def _are_plain(tensors: Sequence[Tensor | None]) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    # A transform wraps fresh tensors too, and a profile should name the operators.
    if torch._C._are_functorch_transforms_active() or torch.autograd._profiler_enabled():
        return False
    given = [one for one in tensors if one is not None]
    return not torch.overrides.has_torch_function(given) and not any(
        _is_special(one) or one.is_neg() or one._is_zerotensor() for one in given
    )


def _split(arguments: Sequence[Any]) -> tuple[Inputs, Tensor | None, Settings]:
    return Inputs(*arguments[: _TENSORS - 1]), arguments[_TENSORS - 1], Settings(*arguments[_TENSORS:])


def _forward(*arguments: Any) -> Made:
    return _passes.forward(*_split(arguments))


def _fake_forward(*arguments: Any) -> Made:
    inputs, cu_seqlens, settings = _split(arguments)
    if inputs.q.ndim != 4 or inputs.v.ndim != 4:
        raise UsageError(f"q and v must have shape [B, T, H, D], and have {inputs.q.shape} and {inputs.v.shape}")
    return _passes.make_results(inputs.q.new_empty, inputs, cu_seqlens, settings)


def _backward(
    d_o: Tensor, d_state: Tensor | None, d_key_sum: Tensor | None, saved: Tensor, wanted: list[bool], *arguments: Any
) -> list[Tensor]:
    return _passes.backward((d_o, d_state, d_key_sum), saved, wanted, *_split(arguments))


def _fake_backward(
    d_o: Tensor, d_state: Tensor | None, d_key_sum: Tensor | None, saved: Tensor, wanted: list[bool], *arguments: Any
) -> list[Tensor]:
    return [one.new_empty(one.shape) for one, is_wanted in zip(arguments, wanted, strict=False) if is_wanted]


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    ctx.save_for_backward(output[3], *inputs[:_TENSORS])
    ctx.settings = Settings(*inputs[_TENSORS:])
    # Zeros for the saved bytes would be as large as they are.
    ctx.set_materialize_grads(False)


def _differentiate(
    ctx: Any, d_o: Tensor | None, d_state: Tensor | None, d_key_sum: Tensor | None, d_saved: None = None
) -> tuple[Tensor | None, ...]:
    saved, *tensors = ctx.saved_tensors
    settings, v = ctx.settings, Inputs(*tensors[:-1]).v
    if not settings.for_backward:
        # Under vmap, and in an exported graph, the forward cannot see that gradients will be wanted.
        settings = settings._replace(for_backward=True)
        saved = _forward_operator(*tensors, *settings)[3]
    d_o = v.new_zeros(()).expand(v.shape) if d_o is None else d_o
    incoming = d_o, d_state if settings.keeps_state else None, d_key_sum if settings.normalize else None
    wanted = list(ctx.needs_input_grad[: _TENSORS - 1])
    # The operator refuses a second derivative, where a plain call would give zeros for it.
    is_direct = not torch.is_grad_enabled() and _are_plain((*incoming, saved))
    gradients = iter((_backward if is_direct else _backward_operator)(*incoming, saved, wanted, *tensors, *settings))
    return tuple(next(gradients) if is_wanted else None for is_wanted in ctx.needs_input_grad)


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, ...]:
        spread = *arguments[:_TENSORS], *arguments[_TENSORS]
        made = _forward(*spread)
        _save(ctx, spread, made)
        return made[:3]

    backward = staticmethod(_differentiate)


_forward_operator = torch.library.custom_op(
    "warpvet::recurrence", _forward, mutates_args=(), schema=f"({_CALL}) -> (Tensor, Tensor, Tensor, Tensor)"
)
_backward_operator = torch.library.custom_op(
    "warpvet::recurrence_backward",
    _backward,
    mutates_args=(),
    schema=f"(Tensor d_o, Tensor? d_state, Tensor? d_key_sum, Tensor saved, bool[] wanted, {_CALL}) -> Tensor[]",
)
_forward_operator.register_fake(_fake_forward)
_backward_operator.register_fake(_fake_backward)
_forward_operator.register_autograd(_differentiate, setup_context=_save)
