"""The forward and the backward, on tensors that have memory. Autograd is the caller's business."""

import functools
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from warpvet.ops import _backends
from warpvet.ops._call import TENSORS, Bound, Inputs, Settings, Slots, bind, describe, outline
from warpvet.ops._places import Place

Made = tuple[Tensor, Tensor | None, Tensor | None, Tensor]
Incoming = tuple[Tensor, Tensor | None, Tensor | None]

_INCOMING = "the gradient of o", "that of the state", "that of the sum of keys"
_warned: set[str] = set()


def _place(inputs: Inputs, cu_seqlens: Tensor | None, settings: Settings, **others: Tensor | None) -> Place:
    capability, _ = _backends.target_of(settings.backend)
    if capability is None or not _backends.is_on_host(settings.backend):
        return Place(inputs.q.device)
    from warpvet.ops._simulator import Simulator  # It imports Triton, which nothing else here needs.

    return Simulator(capability, dict(zip(TENSORS, (*inputs, cu_seqlens), strict=True)) | others)


@functools.lru_cache(1024)
def _saved_rates(dtypes: tuple[torch.dtype, ...], keys: int, values: int, settings: Settings) -> tuple[int, ...]:
    """The C++ library takes only known sizes, and a compiled graph's lengths may be symbols."""
    names = "normalize", "token_by_token", "for_backward", "disable_recompute", "batch_invariant"
    options = {name: getattr(settings, name) for name in names}
    return outline(settings.member, settings.backend, dtypes, keys, values, **options).saved_rates


def make_results(
    place: Place, inputs: Inputs, cu_seqlens: Tensor | None, settings: Settings, slots: Slots | None = None
) -> Made:
    """o, the final state, the final sum of keys, and what the backward needs."""
    batches, tokens, heads, values = inputs.v.shape
    keys, dtype = inputs.q.shape[3], inputs.v.dtype
    sequences = batches if cu_seqlens is None else cu_seqlens.shape[0] - 1
    dtypes = inputs.q.dtype, inputs.k.dtype, dtype
    for_a_token, for_a_sequence, fixed, capped, cap = _saved_rates(dtypes, int(keys), int(values), settings)
    saved = (batches * tokens * for_a_token + sequences * for_a_sequence) * heads + fixed
    if cap:
        saved += torch.sym_min(batches * tokens * heads * capped, cap)
    wide = torch.float64 if dtype == torch.float64 else torch.float32
    sides = (values, keys) if settings.state_v_first else (keys, values)
    is_by_token = settings.token_by_token and slots is not None and slots.ssm_state_indices is not None
    return (
        place.empty((batches, tokens, heads, values), inputs.v.dtype),
        place.empty((batches * tokens if is_by_token else sequences, heads, *sides), wide)
        if settings.keeps_state and not settings.inplace_final_state
        else None,
        place.empty((sequences, 1, heads, keys), wide) if settings.normalize else None,
        place.empty((saved,), torch.uint8),
    )


def forward(
    inputs: Inputs, cu_seqlens: Tensor | None, settings: Settings, slots: Slots | None = None, *, writes_o: bool = True
) -> tuple[Made, Bound]:
    call, _ = bound = bind(inputs, cu_seqlens, settings, slots=slots)
    if (warning := call.warning) and warning not in _warned:
        _warned.add(warning)
        warnings.warn(warning, stacklevel=1)
    place = _place(inputs, cu_seqlens, settings, **(slots._asdict() if slots else {}))
    made = make_results(place, inputs, cu_seqlens, settings, slots)
    call.forward(describe((made[0] if writes_o else None, *made[1:3])), (made[3].data_ptr(), made[3].numel()), place)
    return made, bound


def backward(
    incoming: Incoming,
    saved: Tensor,
    wanted: Sequence[bool],
    inputs: Inputs,
    cu_seqlens: Tensor | None,
    settings: Settings,
    forwards: Bound | None = None,
) -> list[Tensor | None]:
    """The gradient of each input that is `wanted`."""
    call, _ = bind(inputs, cu_seqlens, settings, forwards)
    place = _place(inputs, cu_seqlens, settings, saved=saved, **dict(zip(_INCOMING, incoming, strict=True)))
    d_inputs = [
        place.empty(one.shape, one.dtype) if is_wanted and one is not None else None
        for one, is_wanted in zip(inputs, wanted, strict=True)
    ]
    call.backward(describe(incoming, _INCOMING), describe(d_inputs), (saved.data_ptr(), saved.numel()), place)
    return d_inputs
