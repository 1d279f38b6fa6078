"""Our native fills, fingerprints and sums, as functions of PyTorch's tensors on any device."""

import functools
import math
from collections.abc import Sequence
from typing import Literal

import torch

from warpvet import _native
from warpvet.worker.devices.cuda.streams import current_stream
from warpvet.worker.narrow_floats import PACKED

_NATIVE_DTYPES = {"float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool"}

Likeness = Literal["bytes", "values", "contents"]


@functools.cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def is_native(dtype: torch.dtype) -> bool:
    return dtype_name(dtype) in _NATIVE_DTYPES


def in_native_type(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_complex():
        return torch.view_as_real(tensor.resolve_conj())
    if is_native(tensor.dtype):
        return tensor
    if tensor.dtype == PACKED:
        return tensor.view(torch.uint8)
    return tensor.float() if tensor.is_floating_point() else tensor.long()


def _queue(device: torch.device) -> tuple[int, int]:
    """The ordinal and the stream on which a native job follows PyTorch's work."""
    return (device.index, current_stream(device.index)) if device.type == "cuda" else (-1, 0)


def filled(
    shape: Sequence[int],
    device: torch.device,
    stream: int,
    pattern: str = "normal",
    scale: float = 1.0,
    offset: float = 0.0,
    axis: int = -1,
) -> torch.Tensor:
    out = torch.empty(tuple(shape), dtype=torch.float32, device=device)
    if out.numel() > 0 and not out.is_meta:
        axis = min(axis, out.dim() - 1)
        length, stride = (out.size(axis), math.prod(out.shape[axis:]) // out.size(axis)) if out.dim() else (1, 1)
        _native.fill(out.data_ptr(), out.numel(), length, stride, stream, pattern, scale, offset, *_queue(out.device))
    return out


class Fingerprints:
    """One number a tensor, of what it holds now. src/core/fingerprint.hpp says what each likeness ignores.

    Nothing waits for the GPU until they are read: on a shared one, each wait costs a switch of context.
    """

    def __init__(self, tensors: Sequence[torch.Tensor], likeness: Likeness = "bytes") -> None:
        self._count = len(tensors)
        self._sums: list[tuple[list[int], torch.Tensor]] = []
        places = [tensor.device for tensor in tensors]
        for device in {place for place in places if place.type != "meta"}:
            here = [index for index, place in enumerate(places) if place == device]
            sums = torch.zeros(len(here), dtype=torch.int64, device=device)
            first, queue = sums.data_ptr(), _queue(device)
            for step, index in enumerate(here):
                _add_fingerprint(tensors[index], likeness, first + 8 * step, queue)
            self._sums.append((here, sums))

    @functools.cached_property
    def values(self) -> list[int]:
        found = {index: value for here, sums in self._sums for index, value in zip(here, sums.tolist(), strict=True)}
        return [found.get(index, 0) for index in range(self._count)]

    def changes_since(self, before: "Fingerprints") -> list[int]:
        return [index for index, pair in enumerate(zip(before.values, self.values, strict=True)) if pair[0] != pair[1]]


class FingerprintLog:
    """Many fingerprints on one device, taken one at a time. None needs memory of its own, or a wait until `read`."""

    _PAGE = 4096

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pages: list[torch.Tensor] = []
        self.unread = 0
        self.values: list[int] = []

    def take(self, tensor: torch.Tensor, likeness: Likeness = "bytes") -> int:
        """Its place in `values`."""
        if self.unread % self._PAGE == 0:
            self._pages.append(torch.zeros(self._PAGE, dtype=torch.int64, device=self._device))
        address = self._pages[-1].data_ptr() + 8 * (self.unread % self._PAGE)
        _add_fingerprint(tensor, likeness, address, _queue(self._device))
        self.unread += 1
        return len(self.values) + self.unread - 1

    def read(self) -> None:
        if self._pages:
            self.values += torch.cat(self._pages)[: self.unread].tolist()
        self._pages, self.unread = [], 0


def _add_fingerprint(tensor: torch.Tensor, likeness: Likeness, total: int, queue: tuple[int, int]) -> None:
    values = in_native_type(tensor.detach()).contiguous()
    _native.fingerprint(values.data_ptr(), dtype_name(values.dtype), values.numel(), likeness, total, *queue)


def running_sums(terms: torch.Tensor) -> torch.Tensor:
    """The cumulative sum along the last axis, with one fp32 total and one term at a time."""
    rows = terms.to(torch.float32, copy=True, memory_format=torch.contiguous_format).contiguous()
    if rows.numel() > 0:
        _native.running_sum(rows.data_ptr(), rows.numel() // rows.size(-1), rows.size(-1), *_queue(rows.device))
    return rows
