"""Triton's values, with its rules for types."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class Diverged(Exception):
    """The programs disagree on a branch or on the length of a loop. Those with one key agree."""

    def __init__(self, keys: Tensor) -> None:
        self.keys = keys


def uniform(data: Tensor) -> Any:
    if data.dim() != 1:
        raise TypeError("control flow needs a scalar")
    if len(data) > 1 and bool((data != data[0]).any()):
        raise Diverged(data)
    return data[0].item()


@functools.lru_cache(4096, typed=True)
def _constant(value: float, beside: torch.dtype) -> Tensor:
    """A Python number takes the type of the value beside it, unless it is of a higher kind."""
    if isinstance(value, float) and not beside.is_floating_point:
        beside = torch.float32
    elif beside == torch.bool and not isinstance(value, bool):
        beside = torch.int32 if -(2**31) <= value < 2**31 else torch.int64
    return torch.tensor([value], dtype=beside, device="cpu")


def data_of(value: Any, beside: torch.dtype = torch.bool) -> Tensor:
    return value.data if isinstance(value, Block) else _constant(value, beside)


def at_rank(data: Tensor, rank: int) -> Tensor:
    missing = rank - data.dim()
    return data.reshape(len(data), *[1] * missing, *data.shape[1:]) if missing > 0 else data


def paired(left: Any, right: Any) -> tuple[Tensor, Tensor]:
    a = data_of(left, right.data.dtype if isinstance(right, Block) else torch.bool)
    b = data_of(right, a.dtype)
    return at_rank(a, b.dim()), at_rank(b, a.dim())


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return a.float() / b.float()


def _quotient(a: Tensor, b: Tensor) -> Tensor:
    if a.is_floating_point() or b.is_floating_point():
        raise TypeError("// needs integers")
    return torch.div(a, b, rounding_mode="trunc")


def _operator(apply: Callable[[Tensor, Tensor], Tensor], swapped: bool = False) -> Any:
    def method(self: "Block", other: Any) -> Any:
        if not isinstance(other, Block | int | float):
            return NotImplemented
        return Block(apply(*(paired(other, self) if swapped else paired(self, other))))

    return method


class Block:
    """The first dimension of `data` is the program's, and has size 1 where all programs agree."""

    __slots__ = ("data",)

    def __init__(self, data: Tensor) -> None:
        self.data = data

    @property
    def dtype(self) -> torch.dtype:
        return self.data.dtype

    def to(self, dtype: torch.dtype) -> "Block":
        if self.data.is_floating_point() and not dtype.is_floating_point:
            limits = torch.iinfo(dtype)
            return Block(self.data.double().nan_to_num(0).clamp(limits.min, limits.max).to(dtype))
        return Block(self.data.to(dtype))

    def __getitem__(self, index: Any) -> "Block":
        return Block(self.data[(slice(None), *(index if isinstance(index, tuple) else [index]))])

    def __bool__(self) -> bool:
        return bool(uniform(self.data))

    def __neg__(self) -> "Block":
        return Block(-self.data)

    def __invert__(self) -> "Block":
        return Block(~self.data)

    __add__ = __radd__ = _operator(torch.add)
    __mul__ = __rmul__ = _operator(torch.mul)
    __and__ = __rand__ = _operator(torch.bitwise_and)
    __or__ = __ror__ = _operator(torch.bitwise_or)
    __sub__, __rsub__ = _operator(torch.sub), _operator(torch.sub, True)
    __truediv__, __rtruediv__ = _operator(_divide), _operator(_divide, True)
    __floordiv__, __rfloordiv__ = _operator(_quotient), _operator(_quotient, True)
    __mod__, __rmod__ = _operator(torch.fmod), _operator(torch.fmod, True)
    __lt__, __le__, __gt__, __ge__ = _operator(torch.lt), _operator(torch.le), _operator(torch.gt), _operator(torch.ge)
    __eq__, __ne__ = _operator(torch.eq), _operator(torch.ne)
