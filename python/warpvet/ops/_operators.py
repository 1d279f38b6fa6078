"""The forward and the backward as PyTorch operators. Both take Inputs, cu_seqlens and Settings, spread out."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from warpvet import _recurrence
from warpvet._native import UsageError
from warpvet.ops import _backends
from warpvet.ops._call import GATES, Inputs, Settings, bind, describe, number_of
from warpvet.ops._places import Place

_CHUNK = 64
_TENSORS = len(Inputs._fields) + 1
_TYPES = {Tensor: "Tensor", Tensor | None: "Tensor?", str: "str", float | None: "float?", bool: "bool"}
_FIELDS = Inputs.__annotations__ | {"cu_seqlens": Tensor | None} | Settings.__annotations__
_CALL = ", ".join(f"{_TYPES[kind]} {name}" for name, kind in _FIELDS.items())
_warned: set[str] = set()


def _split(arguments: Sequence[Any]) -> tuple[Inputs, Tensor | None, Settings]:
    return Inputs(*arguments[: _TENSORS - 1]), arguments[_TENSORS - 1], Settings(*arguments[_TENSORS:])


def _place(inputs: Inputs, settings: Settings, **others: Tensor | None) -> Place:
    capability, _ = _backends.target_of(settings.backend)
    if capability is None or not _backends.is_on_host(settings.backend):
        return Place(inputs.q.device)
    from warpvet.ops._simulator import Simulator  # It imports Triton, which nothing else here needs.

    return Simulator(capability, inputs._asdict() | others)


@functools.cache
def _saved_for_a_chunk(dtype: torch.dtype, keys: int, values: int, has_offsets: bool, settings: Settings) -> int:
    """Of one head. The C++ library takes only known sizes, and a compiled graph's lengths may be symbols."""
    floats = number_of(dtype, "q")
    channels = {"k": (keys,), "v": (values,), "": ()}
    kinds = {"q": "k", "k": "k", "v": "v"} | GATES[settings.member]
    shapes = {name: (1, _CHUNK, 1, *channels[kind]) for name, kind in kinds.items()}
    inputs = [(0, floats, shapes[name], ()) if name in shapes else None for name in Inputs._fields]
    room_for_offsets = 256 if has_offsets else 0
    return (
        _recurrence.Call(inputs, None, settings, *_backends.target_of(settings.backend)).saved_bytes + room_for_offsets
    )


def _make_results(
    empty: Callable[..., Tensor], inputs: Inputs, cu_seqlens: Tensor | None, settings: Settings
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """o, the final state, the final sum of keys, and what the backward needs. One that is not wanted is empty."""
    batches, tokens, heads, values = inputs.v.shape
    keys = inputs.q.shape[3]
    sequences = batches if cu_seqlens is None else cu_seqlens.shape[0] - 1
    # With offsets, any sequence may end in a chunk that is not full.
    chunks = batches * ((tokens + _CHUNK - 1) // _CHUNK) if cu_seqlens is None else tokens // _CHUNK + sequences + 1
    plain = settings._replace(scale=None, lower_bound=None)
    each = _saved_for_a_chunk(inputs.q.dtype, int(keys), int(values), cu_seqlens is not None, plain)
    wide = torch.float64 if inputs.q.dtype == torch.float64 else torch.float32
    sides = (values, keys) if settings.state_v_first else (keys, values)
    return (
        empty(inputs.v.shape, dtype=inputs.v.dtype),
        empty((sequences, heads, *sides) if settings.keeps_state else (0,), dtype=wide),
        empty((sequences, 1, heads, keys) if settings.normalize else (0,), dtype=wide),
        empty((chunks * heads * each if settings.backend != "cpu" else 0,), dtype=torch.uint8),
    )


def _forward(*arguments: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    inputs, cu_seqlens, settings = _split(arguments)
    call = bind(inputs, cu_seqlens, settings)
    if call.slow_because and call.slow_because not in _warned:
        _warned.add(call.slow_because)
        warnings.warn(f"warpvet is going token by token, which is much slower: {call.slow_because}", stacklevel=1)
    place = _place(inputs, settings, cu_seqlens=cu_seqlens)
    o, state, key_sum, saved = _make_results(place.empty, inputs, cu_seqlens, settings)
    wanted = o, state if settings.keeps_state else None, key_sum if settings.normalize else None
    call.forward([describe(one) for one in wanted], (saved.data_ptr(), saved.numel()), place)
    return o, state, key_sum, saved


def _fake_forward(*arguments: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    inputs, cu_seqlens, settings = _split(arguments)
    if inputs.q.ndim != 4 or inputs.v.ndim != 4:
        raise UsageError(f"q and v must have shape [B, T, H, D], and have {inputs.q.shape} and {inputs.v.shape}")
    return _make_results(inputs.q.new_empty, inputs, cu_seqlens, settings)


def _backward(
    d_o: Tensor, d_state: Tensor | None, d_key_sum: Tensor | None, saved: Tensor, wanted: list[bool], *arguments: Any
) -> list[Tensor]:
    inputs, cu_seqlens, settings = _split(arguments)
    call = bind(inputs, cu_seqlens, settings)
    d_outputs = {"the gradient of o": d_o, "that of the state": d_state, "that of the sum of keys": d_key_sum}
    place = _place(inputs, settings, cu_seqlens=cu_seqlens, saved=saved, **d_outputs)
    d_inputs = [
        place.empty(one.shape, one.dtype) if is_wanted and one is not None else None
        for one, is_wanted in zip(inputs, wanted, strict=True)
    ]
    described = [describe(one) for one in d_outputs.values()], [describe(one) for one in d_inputs]
    call.backward(*described, (saved.data_ptr(), saved.numel()), place)
    return [one for one in d_inputs if one is not None]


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
    ctx: Any, d_o: Tensor | None, d_state: Tensor | None, d_key_sum: Tensor | None, d_saved: None
) -> tuple[Tensor | None, ...]:
    saved, *tensors = ctx.saved_tensors
    inputs, _, settings = _split([*tensors, *ctx.settings])
    if not settings.for_backward:
        # Under vmap, and in an exported graph, the forward cannot see that gradients will be wanted.
        settings = settings._replace(for_backward=True)
        saved = forward(*tensors, *settings)[3]
    d_o = inputs.v.new_zeros(()).expand(inputs.v.shape) if d_o is None else d_o
    d_outputs = d_o, d_state if settings.keeps_state else None, d_key_sum if settings.normalize else None
    wanted = list(ctx.needs_input_grad[: len(inputs)])
    gradients = iter(backward(*d_outputs, saved, wanted, *tensors, *settings))
    return tuple(next(gradients) if is_wanted else None for is_wanted in ctx.needs_input_grad)


forward = torch.library.custom_op(
    "warpvet::recurrence", _forward, mutates_args=(), schema=f"({_CALL}) -> (Tensor, Tensor, Tensor, Tensor)"
)
backward = torch.library.custom_op(
    "warpvet::recurrence_backward",
    _backward,
    mutates_args=(),
    schema=f"(Tensor d_o, Tensor? d_state, Tensor? d_key_sum, Tensor saved, bool[] wanted, {_CALL}) -> Tensor[]",
)
forward.register_fake(_fake_forward)
backward.register_fake(_fake_backward)
forward.register_autograd(_differentiate, setup_context=_save)
