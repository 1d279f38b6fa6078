"""The forward and the backward, on tensors that have memory. Autograd is the caller's business."""

import functools
import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from warpvet import _recurrence
from warpvet.ops import _backends
from warpvet.ops._call import GATES, Inputs, Settings, bind, describe, number_of
from warpvet.ops._places import Place

Made = tuple[Tensor, Tensor, Tensor, Tensor]
Incoming = tuple[Tensor, Tensor | None, Tensor | None]

_CHUNK = 64
_INCOMING = "the gradient of o", "that of the state", "that of the sum of keys"
_warned: set[str] = set()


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


def make_results(empty: Callable[..., Tensor], inputs: Inputs, cu_seqlens: Tensor | None, settings: Settings) -> Made:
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


def forward(inputs: Inputs, cu_seqlens: Tensor | None, settings: Settings) -> Made:
    call = bind(inputs, cu_seqlens, settings)
    if (reason := call.slow_because) and reason not in _warned:
        _warned.add(reason)
        warnings.warn(f"warpvet is going token by token, which is much slower: {reason}", stacklevel=1)
    place = _place(inputs, settings, cu_seqlens=cu_seqlens)
    o, state, key_sum, saved = make_results(place.empty, inputs, cu_seqlens, settings)
    wanted = o, state if settings.keeps_state else None, key_sum if settings.normalize else None
    call.forward([describe(one) for one in wanted], (saved.data_ptr(), saved.numel()), place)
    return o, state, key_sum, saved


def backward(
    incoming: Incoming,
    saved: Tensor,
    wanted: Sequence[bool],
    inputs: Inputs,
    cu_seqlens: Tensor | None,
    settings: Settings,
) -> list[Tensor]:
    """The gradients that are `wanted`, in the order of the inputs."""
    call = bind(inputs, cu_seqlens, settings)
    place = _place(inputs, settings, cu_seqlens=cu_seqlens, saved=saved, **dict(zip(_INCOMING, incoming, strict=True)))
    d_inputs = [
        place.empty(one.shape, one.dtype) if is_wanted and one is not None else None
        for one, is_wanted in zip(inputs, wanted, strict=True)
    ]
    described = [describe(one) for one in incoming], [describe(one) for one in d_inputs]
    call.backward(*described, (saved.data_ptr(), saved.numel()), place)
    return [one for one in d_inputs if one is not None]
