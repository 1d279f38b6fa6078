"""Floats of 8 bits and fewer. PyTorch stores them but hardly computes in them, so probes never cast or widen them."""

from collections.abc import Callable
from typing import Any

import torch

PACKED = torch.float4_e2m1fn_x2
_E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def is_narrow(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize == 1


def is_ordinary_float(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and not is_narrow(tensor.dtype)


def saturated(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A cast in which a finite value stays finite. PyTorch's own turns one that is too large for fp8 into NaN."""
    if not is_narrow(dtype) or not is_ordinary_float(values):
        return values.to(dtype)
    largest, wide = torch.finfo(dtype).max, values.float() if values.itemsize < 4 else values
    return torch.where(wide.isfinite(), wide.clamp(-largest, largest), wide).to(dtype)


def restored(tensor: torch.Tensor, dtype: torch.dtype | None) -> torch.Tensor:
    """Undoes the journey of a narrow tensor: fp8 travels as fp32, and packed fp4 as its bytes."""
    if dtype is None or not is_narrow(dtype):
        return tensor
    return tensor.view(dtype) if dtype == PACKED else tensor.to(dtype)


def unpacked(tensor: torch.Tensor) -> torch.Tensor:
    """Its values in fp32. Packed fp4 has two for each element of its last axis, and the low bits come first."""
    if tensor.dtype != PACKED:
        return tensor.float()
    codes = tensor.view(torch.uint8).long()
    values = torch.tensor([*_E2M1, *(-one for one in _E2M1)], device=tensor.device)
    return values[torch.stack([codes & 15, codes >> 4], -1).flatten(-2)]


def reduce_narrow(value: Any) -> tuple[Callable[..., Any], tuple[Any, ...]] | None:
    """For a pickler, since PyTorch cannot read back its own pickle of a narrow tensor. None for any other value."""
    if type(value) is not torch.Tensor or not is_narrow(value.dtype):
        return None
    return _from_bytes, (value.detach().view(torch.uint8), value.dtype)


def _from_bytes(data: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return data.view(dtype)
