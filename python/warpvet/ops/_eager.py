"""Plain eager calls, which go round PyTorch's dispatcher: it costs more than the kernels of a small call."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from warpvet.ops import _operators, _passes
from warpvet.ops._call import TENSORS, Inputs, Settings

# True of meta tensors, subclasses and the wrappers of transforms, and of every tensor under a dispatch mode.
_is_special = getattr(torch._C, "_dispatch_isTensorSubclassLike", lambda _: True)


def run(tensors: Sequence[Tensor | None], settings: Settings) -> Sequence[Any]:
    """It starts with o, the final state and the final sum of keys. The last two mean nothing unless asked for."""
    given = [one for one in tensors if one is not None]
    if not are_plain(given):
        return _operators.forward(*tensors, *settings)  # type: ignore[no-any-return]
    if not settings.for_backward:
        return _passes.forward(Inputs._make(tensors[:-1]), tensors[-1], settings)[0]
    return _Eager.apply((tensors, settings), *given)  # type: ignore[no-any-return]


def are_plain(tensors: Sequence[Tensor]) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    # A transform wraps fresh tensors too, and a profile should name the operators.
    if torch._C._are_functorch_transforms_active() or torch.autograd._profiler_enabled():
        return False
    if torch.overrides.has_torch_function(tensors):
        return False
    return not any([_is_special(one) or one.is_neg() or one._is_zerotensor() for one in tensors])


class _Eager(torch.autograd.Function):
    """Autograd is shown only the tensors that are there, since it spends time on each argument."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Sequence[Tensor | None], Settings], *given: Tensor) -> Sequence[Tensor | None]:
        tensors, ctx.settings = call
        made, ctx.bound = _passes.forward(Inputs._make(tensors[:-1]), tensors[-1], ctx.settings)
        ctx.positions = [position for position, one in enumerate(tensors) if one is not None]
        ctx.save_for_backward(made[3], *given)
        ctx.set_materialize_grads(False)
        return made[:3]

    @staticmethod
    def backward(ctx: Any, *incoming: Any) -> tuple[Tensor | None, ...]:
        saved, *given = ctx.saved_tensors
        tensors: list[Any] = [None] * len(TENSORS)
        wanted = [False] * len(TENSORS)
        for position, tensor, is_wanted in zip(ctx.positions, given, ctx.needs_input_grad[1:], strict=True):
            tensors[position], wanted[position] = tensor, is_wanted
        # The operator refuses a second derivative, where a plain call would give zeros for it.
        is_direct = incoming[0] is not None and not torch.is_grad_enabled()
        if is_direct and are_plain([one for one in (*incoming, saved) if one is not None]):
            inputs = Inputs._make(tensors[:-1])
            gradients = _passes.backward(incoming, saved, wanted[:-1], inputs, tensors[-1], ctx.settings, ctx.bound)
        else:
            gradients = _operators.differentiate(incoming, saved, wanted[:-1], tensors, ctx.settings)
        return None, *[gradients[position] if wanted[position] else None for position in ctx.positions]
