"""Turns a launch's arguments into the bytes of its parameters, and the buffers that it may touch."""

import dataclasses
import numbers
import struct
from collections.abc import Sequence
from typing import Any

import numpy
import torch

from warpvet import _native
from warpvet._native import UsageError

# As tensormap.replace numbers them.
ELEMENTS = {torch.int32: 3, torch.int64: 5, torch.float16: 6, torch.float32: 7, torch.float64: 9, torch.bfloat16: 10}
_ELEMENTS_BY_SIZE = {1: 0, 2: 1, 4: 2, 8: 4}
SWIZZLES = (0, 32, 64, 128)


@dataclasses.dataclass(frozen=True)
class TensorMap:
    """A CUtensorMap, passed by value. The box is given as the tensor's shape is, outermost first."""

    tensor: torch.Tensor
    box: Sequence[int]
    swizzle: int = 0
    nan_fill: bool = False

    def __post_init__(self) -> None:
        _require_dense(self.tensor, "a tensor map")
        if not isinstance(self.box, Sequence):
            raise UsageError(f"a tensor map's box is a side for each dimension, not {self.box!r}")


@dataclasses.dataclass(frozen=True)
class Unwritten:
    """A tensor that is poisoned before the launch, so that reading any of it before writing it is a fault."""

    tensor: torch.Tensor

    def __post_init__(self) -> None:
        _require_dense(self.tensor, "Unwritten")


def _require_dense(tensor: object, taker: str) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise UsageError(f"{taker} takes a tensor, and got a {type(tensor).__name__}")
    if not tensor.is_cpu or tensor.layout != torch.strided:
        raise UsageError(f"{taker} must be a dense tensor on the CPU, and is {tensor.layout} on {tensor.device}")


@dataclasses.dataclass(frozen=True)
class View:
    """A tensor map whose sizes, strides and element type are not its tensor's own."""

    map: TensorMap
    shape: Sequence[int]
    strides: Sequence[int]
    element: int


class Packer:
    def __init__(self, module: _native.SimModule, poison: int, poisoned: set[int]) -> None:
        self._module = module
        self._poison = poison
        self._poisoned = poisoned
        self._indices: dict[tuple[int, int], int] = {}
        self.buffers: list[tuple[int, int, str, bool, str]] = []

    def poison(self, tensor: torch.Tensor) -> None:
        pattern = torch.full((tensor.element_size(),), self._poison, dtype=torch.uint8).view(tensor.dtype)
        tensor.detach().copy_(pattern[0])
        self._poisoned = self._poisoned | {tensor.untyped_storage().data_ptr()}

    def pack(self, value: Any, name: str, kind: str, size: int) -> bytes:
        value = value.tensor if isinstance(value, Unwritten) else value
        if isinstance(value, torch.Tensor | numpy.ndarray) and kind in ("b64", "u64", "s64"):
            return self.address(value, name).to_bytes(8, "little")
        if isinstance(value, TensorMap):
            element = ELEMENTS.get(value.tensor.dtype, _ELEMENTS_BY_SIZE.get(value.tensor.element_size()))
            if element is None:
                raise UsageError(f"a tensor map has elements of 1 to 8 bytes, and {name} is {value.tensor.dtype}")
            value = View(value, value.tensor.shape, value.tensor.stride(), element)
        if isinstance(value, View):
            return self._tensor_map(value, name)
        if isinstance(value, bytes | bytearray):
            return bytes(value)
        if kind in ("f32", "f64") and isinstance(value, numbers.Real):
            if isinstance(value, int) and value.bit_length() > 1023:
                raise UsageError(f"{name} is a .{kind}, and a number of {value.bit_length()} bits does not fit one")
            return pack_real(float(value), kind)
        if value is None or isinstance(value, numbers.Integral):
            if not -(2 ** (8 * size - 1)) <= int(value or 0) < 2 ** (8 * size):
                raise UsageError(f"{name} is a .{kind}, and {value} does not fit one")
            return (int(value or 0) % (1 << 8 * size)).to_bytes(size, "little")
        if kind in ("b32", "b64") and isinstance(value, numbers.Real):
            return pack_real(float(value), f"f{8 * size}")
        raise UsageError(f"{name} is a .{kind}, and got a {type(value).__name__}")

    def address(self, array: torch.Tensor | torch.UntypedStorage | numpy.ndarray[Any, Any], name: str) -> int:
        """A view reaches all of its storage, as it would on a GPU."""
        if isinstance(array, torch.UntypedStorage):
            pointer, start, size = 0, array.data_ptr(), array.nbytes()
        elif isinstance(array, torch.Tensor):
            _require_dense(array, name)
            storage = array.untyped_storage()
            pointer, start, size = array.data_ptr(), storage.data_ptr(), storage.nbytes()
        else:
            whole = array.base if isinstance(array.base, numpy.ndarray) else array
            if not (whole.flags.forc and array.flags.writeable) or array.dtype.hasobject:
                raise UsageError(f"{name} must be a writeable array of numbers, or a view of a dense one")
            pointer, start, size = array.ctypes.data, whole.ctypes.data, whole.nbytes
        index = self._indices.setdefault((start, size), len(self.buffers))
        if index == len(self.buffers):
            dtype = str(getattr(array, "dtype", "")).removeprefix("torch.")
            self.buffers.append((start, size, name, start in self._poisoned, dtype))
        return self._module.address(index, start, pointer or start)

    def _tensor_map(self, view: View, name: str) -> bytes:
        tensor, box, swizzle = view.map.tensor, list(view.map.box), view.map.swizzle
        if swizzle not in SWIZZLES:
            raise UsageError(f"a tensor map's swizzle is one of {SWIZZLES}, not {swizzle!r}")
        if not view.shape or view.strides[-1] != 1:
            raise UsageError(f"a tensor map needs a last stride of 1, and {name} has strides {tuple(view.strides)}")
        if not all(isinstance(side, int) and 0 <= side < 2**32 for side in [*box, *view.shape]):
            raise UsageError(f"a tensor map's box and sizes are whole numbers under 2^32, and {name} has box {box}")
        strides = [stride * tensor.element_size() for stride in view.strides[:-1]]
        sides = list(view.shape)[::-1], strides[::-1], box[::-1]
        modes = view.element, SWIZZLES.index(swizzle), bool(view.map.nan_fill)
        return _native.tensor_map(self.address(tensor, name), *sides, *modes)


def pack_real(value: float, kind: str) -> bytes:
    if kind == "f64":
        return struct.pack("<d", value)
    # A value too large for a float becomes infinite, as in C.
    with numpy.errstate(over="ignore"):
        return numpy.float32(value).tobytes()
