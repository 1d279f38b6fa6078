"""One call, as the C++ library takes it."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from warpvet import _recurrence
from warpvet._native import UsageError
from warpvet.ops import _backends

Described = tuple[int, int, Sequence[int], Sequence[int]] | None
Bound = tuple[_recurrence.Call, list[Described]]

# In the order of warpvet::ops::DType.
_DTYPES = (torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.int32)
_NUMBERS = {dtype: number for number, dtype in enumerate(_DTYPES)}

# The channels of each gate: as many as k has, as many as v has, or none.
GATES = {
    "gdn2": {"g": "k", "b": "k", "w": "v"},
    "kda": {"g": "k", "beta": ""},
    "gated_delta_rule": {"g": "", "beta": ""},
    "delta_rule": {"beta": ""},
    "gla": {"g": "k"},
    "simple_gla": {"g": ""},
    "linear_attn": {},
}


class Inputs(NamedTuple):
    q: Tensor
    k: Tensor
    v: Tensor
    g: Tensor | None
    beta: Tensor | None
    b: Tensor | None
    w: Tensor | None
    A_log: Tensor | None
    dt_bias: Tensor | None
    initial_state: Tensor | None
    initial_key_sum: Tensor | None


class Slots(NamedTuple):
    """Where each sequence's state lies, if the initial state is a pool."""

    ssm_state_indices: Tensor | None
    num_accepted_tokens: Tensor | None


TENSORS = *Inputs._fields, "cu_seqlens"
_TABLES = "cu_seqlens", *Slots._fields


class Settings(NamedTuple):
    member: str
    backend: str
    scale: float | None
    lower_bound: float | None
    l2norm: bool
    activate_gate: bool
    sigmoid_beta: bool
    double_beta: bool
    normalize: bool
    state_v_first: bool
    token_by_token: bool
    for_backward: bool
    keeps_state: bool
    disable_recompute: bool
    batch_invariant: bool = False
    inplace_final_state: bool = False


def number_of(dtype: torch.dtype, name: str) -> int:
    if dtype not in _NUMBERS:
        expected = "int32 or int64" if name in _TABLES else "bfloat16, float16, float32 or float64"
        raise UsageError(f"{name} must be {expected}, and is {str(dtype).removeprefix('torch.')}")
    return _NUMBERS[dtype]


def describe(tensors: Sequence[Tensor | None], names: Sequence[str] = ()) -> list[Described]:
    try:
        return [
            None if one is None else (one.data_ptr(), _NUMBERS[one.dtype], one.shape, one.stride()) for one in tensors
        ]
    except KeyError:
        for name, one in zip(names, tensors, strict=False):
            if one is not None:
                number_of(one.dtype, name)
        raise


def check_offsets(table: Tensor, tokens: int) -> None:
    _recurrence.check_offsets(describe([table], ["cu_seqlens"])[0], tokens)


def bind(
    inputs: Inputs,
    cu_seqlens: Tensor | None,
    settings: Settings,
    earlier: Bound | None = None,
    slots: Slots | None = None,
) -> Bound:
    """Raises UsageError unless the arguments fit together. `earlier` serves again if no tensor has moved."""
    described = describe((*inputs, cu_seqlens, *(slots or ())), (*TENSORS, *Slots._fields))
    if earlier is not None and earlier[1] == described:
        call = earlier[0]
    else:
        target = _backends.target_of(settings.backend)
        call = _recurrence.Call(described[: len(inputs)], described[len(inputs) :], settings, *target)
    # Reading a GPU's table would wait for it. There a kernel makes it safe instead.
    if cu_seqlens is not None and cu_seqlens.is_cpu:
        check_offsets(cu_seqlens, inputs.q.shape[1])
    return call, described


def outline(
    member: str, backend: str, dtypes: Sequence[torch.dtype], keys: int, values: int, **options: bool
) -> _recurrence.Call:
    """A call of one token with no memory. `dtypes` are those of q, k and v."""
    channels = {"k": (keys,), "v": (values,), "": ()}
    kinds = {"q": "k", "k": "k", "v": "v"} | GATES[member]
    types = dict.fromkeys(kinds, torch.float32) | dict(zip("qkv", dtypes, strict=True))
    inputs = [
        (0, number_of(types[name], name), (1, 1, 1, *channels[kinds[name]]), ()) if name in kinds else None
        for name in Inputs._fields
    ]
    flags = dict.fromkeys(Settings._fields[4:], False) | options
    return _recurrence.Call(
        inputs, [None], Settings(member, backend, None, None, **flags), *_backends.target_of(backend)
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def has_chunked_kernels(
    member: str, backend: str, normalize: bool, dtypes: tuple[torch.dtype, ...], keys: int, values: int
) -> bool:
    """Also true of a back end that was forced to do without them, and of the CPU, where there is no better way."""
    return _has_chunked_kernels(member, backend, normalize, dtypes, keys, values)


@functools.cache
def _has_chunked_kernels(
    member: str, backend: str, normalize: bool, dtypes: tuple[torch.dtype, ...], keys: int, values: int
) -> bool:
    try:
        return not outline(member, backend, dtypes, keys, values, normalize=normalize).slow_because
    except UsageError:
        return False
