"""The functions of triton.language and of libdevice that know nothing of a launch."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from mutation.emulator.blocks import Block, at_rank, data_of, paired
from mutation.emulator.memory import Pointer


def _shape(sizes: Sequence[int]) -> list[int]:
    if any(type(size) is not int or size < 1 or size & (size - 1) for size in sizes) or math.prod(sizes) > 2**20:
        raise ValueError("a block's sizes are constant powers of two, with at most 2^20 elements in all")
    return [1, *sizes]


def arange(start: int, end: int) -> Block:
    shape = _shape([end - start])
    return Block(torch.arange(start, end, dtype=torch.int32, device="cpu").view(shape))


def full(shape: Sequence[int], value: Any, dtype: torch.dtype) -> Block:
    return Block(data_of(value).to(dtype).expand(_shape(shape)))


def where(condition: Any, left: Any, right: Any) -> Block:
    parts = data_of(condition).bool(), *paired(left, right)
    choice, a, b = (at_rank(part, max(one.dim() for one in parts)) for part in parts)
    return Block(torch.where(choice, a, b))


def maximum(left: Any, right: Any, propagate_nan: bool = False) -> Block:
    return Block((torch.maximum if propagate_nan else torch.fmax)(*paired(left, right)))


def minimum(left: Any, right: Any, propagate_nan: bool = False) -> Block:
    return Block((torch.minimum if propagate_nan else torch.fmin)(*paired(left, right)))


def _along(block: Block, axis: int | None) -> tuple[Tensor, int]:
    return (block.data.flatten(1), 1) if axis is None else (block.data, axis + (axis >= 0))


def total(block: Block, axis: int | None = None) -> Block:
    data, dim = _along(block, axis)
    is_narrow = not data.is_floating_point() and data.element_size() < 4
    return Block(data.sum(dim, dtype=torch.int32 if is_narrow else data.dtype))


def largest(block: Block, axis: int | None = None) -> Block:
    """A NaN loses to any number."""
    data, dim = _along(block, axis)
    if not data.is_floating_point():
        return Block(data.amax(dim))
    found = data.float().nan_to_num(-math.inf, math.inf, -math.inf).amax(dim)
    return Block(found.masked_fill(data.isnan().all(dim), math.nan))


def reduce(block: Block, axis: int, combine: Callable[[Block, Block], Block]) -> Block:
    data, dim = _along(block, axis)
    while data.shape[dim] > 1:
        data = combine(*map(Block, data.chunk(2, dim))).data
    return Block(data.squeeze(dim))


def dot(a: Block, b: Block, acc: Any = 0.0, input_precision: str = "ieee") -> Block:
    if a.dtype != b.dtype or a.data.dim() != 3 or b.data.dim() != 3 or a.data.shape[2] < 16:
        raise TypeError("these blocks have no product")
    product: Block = Block(a.data.float() @ b.data.float()) + acc
    return product


def _of_fp32(function: Callable[[Tensor], Tensor]) -> Callable[[Any], Block]:
    def apply(value: Any) -> Block:
        if (data := data_of(value)).dtype != torch.float32:
            raise TypeError("Triton has this function only for fp32 and fp64")
        return Block(function(data))

    return apply


LIBDEVICE: dict[str, Any] = {
    name: _of_fp32(getattr(torch, name)) for name in "exp log log1p sqrt rsqrt erf tanh sin cos sigmoid".split()
} | {"rint": _of_fp32(torch.round)}

LANGUAGE: dict[str, Any] = {
    **LIBDEVICE,
    **{name: getattr(torch, name) for name in "float32 float16 bfloat16 int8 int16 int32 int64".split()},
    **{function.__name__: function for function in (arange, full, where, maximum, minimum, reduce, dot)},
    "constexpr": "constexpr",
    "PropagateNan": type("PropagateNan", (), {"ALL": True, "NONE": False}),
    "static_range": range,
    "load": Pointer.load,
    "store": Pointer.store,
    "atomic_add": lambda pointer, value, mask=None: pointer.store(value, mask, add=True),
    "zeros": lambda shape, dtype: full(shape, 0, dtype),
    "cast": lambda value, dtype: Block(data_of(value)).to(dtype),
    "cdiv": lambda a, b: (a + (b - 1)) // b,
    "div_rn": lambda a, b: a / b,
    "abs": lambda block: Block(block.data.abs()),
    "trans": lambda block: Block(block.data.transpose(1, 2)),
    "cumsum": lambda block, axis=0: Block(block.data.cumsum(axis + 1, dtype=block.dtype)),
    "sum": total,
    "max": largest,
    "min": lambda block, axis=None: -largest(-block, axis),
}
