"""Pointers, and the watching of every access that goes through one."""

import dataclasses
import types
from typing import Any

import torch
from torch import Tensor

from mutation.emulator.blocks import Block, at_rank, data_of, paired

# The fixed cost of an access, as a number of elements.
_OVERHEAD = 4000


class Fault(Exception):
    """What no right kernel does. Its text is the kind of witness that it makes."""


class TooCostly(Exception):
    pass


@dataclasses.dataclass
class Machine:
    """What one call of a model runs on."""

    # In elements loaded and stored.
    budget: float = float("inf")
    work: int = 0
    # As a GPU mostly does, it lets stray accesses and races pass.
    lenient: bool = False
    # Which of an autotuner's configurations to take.
    config: int = 0

    def charge(self, elements: int) -> None:
        self.work += elements + _OVERHEAD
        if self.work > self.budget:
            raise TooCostly


@dataclasses.dataclass
class _Access:
    offsets: Tensor
    live: Tensor | None

    def touched(self) -> Tensor:
        return self.offsets if self.live is None else self.offsets[self.live]

    def races_with(self, other: "_Access") -> bool:
        """A lane may touch its own element again. Other lanes must wait for a barrier."""
        if self.offsets.shape == other.offsets.shape and torch.equal(self.offsets, other.offsets):
            return False
        return bool(torch.isin(self.touched(), other.touched()).any())


class Memory:
    """The whole storage of a tensor. One on the meta device has a size and no values, and reads as ones."""

    def __init__(self, tensor: Tensor, machine: Machine) -> None:
        self.dtype, self.machine = tensor.dtype, machine
        self.size = tensor.untyped_storage().nbytes() // tensor.element_size()
        self.values = None if tensor.is_meta else tensor.new_empty(0).set_(tensor.untyped_storage())
        self.loads: list[_Access] = []
        self.stores: list[_Access] = []
        self.overwritten: list[tuple[Tensor, Tensor]] = []

    def _access(self, offsets: Tensor, mask: Tensor | None, kind: str) -> tuple[_Access, Tensor | None]:
        """Also gives the lanes that strayed, if the machine lets them."""
        self.machine.charge(offsets.numel())
        if mask is not None and mask.dtype != torch.bool:
            raise TypeError("a mask must be boolean")
        least, most = (offsets if mask is None else offsets * mask).aminmax()
        if least.item() >= 0 and most.item() < self.size:
            return _Access(offsets, mask), None
        outside = (offsets < 0) | (offsets >= self.size)
        stray = outside if mask is None else outside & mask
        if not self.machine.lenient and stray.any():
            raise Fault(kind)
        return _Access(offsets, ~outside if mask is None else mask & ~outside), stray

    def _order(self, access: _Access, own: list[_Access], opposed: list[_Access]) -> None:
        if not self.machine.lenient and any(map(access.races_with, opposed)):
            raise Fault("race")
        own.append(access)

    def load(self, offsets: Tensor, mask: Tensor | None, other: Tensor) -> Tensor:
        access, stray = self._access(offsets, mask, "stray-read")
        self._order(access, self.loads, self.stores)
        if self.values is None or not self.size:
            found = torch.ones(offsets.shape, dtype=self.dtype, device="cpu")
        else:
            found = self.values.take(offsets if access.live is None else offsets * access.live)
        if access.live is not None:
            found = torch.where(access.live, found, other.to(self.dtype))
        return found.masked_fill(stray, torch.nan) if stray is not None and found.is_floating_point() else found

    def store(self, offsets: Tensor, mask: Tensor | None, values: Tensor, add: bool) -> None:
        access, _ = self._access(offsets, mask, "stray-write")
        self._order(access, self.stores, self.loads)
        if self.values is not None:
            if access.live is not None:
                offsets, values = offsets.masked_select(access.live), values.masked_select(access.live)
            self.overwritten.append((offsets, self.values.take(offsets)))
            scatter = self.values.scatter_add_ if add else self.values.scatter_
            scatter(0, offsets.flatten(), values.flatten())

    def pass_barrier(self) -> None:
        self.loads.clear()
        self.stores.clear()

    def settle(self, undo: bool) -> None:
        """Ends the run of some programs, and keeps or undoes their stores."""
        self.pass_barrier()
        while self.overwritten:
            offsets, before = self.overwritten.pop()
            if undo and self.values is not None:
                self.values[offsets] = before


class Pointer:
    def __init__(self, memory: Memory, offsets: Block) -> None:
        self.memory, self.offsets = memory, offsets

    @property
    def dtype(self) -> Any:
        return types.SimpleNamespace(element_ty=self.memory.dtype)

    def __add__(self, step: Any) -> "Pointer":
        offsets = torch.add(*paired(self.offsets, step))
        if offsets.dtype != torch.int64:
            raise TypeError("a pointer moves by integers")
        return Pointer(self.memory, Block(offsets))

    __radd__ = __add__

    def __sub__(self, step: Any) -> "Pointer":
        return self.__add__(-step)

    def __getitem__(self, index: Any) -> "Pointer":
        return Pointer(self.memory, self.offsets[index])

    def _spread(self, *parts: Any) -> list[Any]:
        given = [self.offsets.data, *(data_of(part) for part in parts if part is not None)]
        rank = max(one.dim() for one in given)
        if rank > 1 and self.offsets.data.dim() == 1:
            raise TypeError("a scalar pointer takes no block")
        spread = iter(torch.broadcast_tensors(*(at_rank(one, rank) for one in given)))
        return [next(spread), *(None if part is None else next(spread) for part in parts)]

    def load(self, mask: Any = None, other: Any = None) -> Block:
        if mask is None and other is not None:
            raise TypeError("other needs a mask")
        offsets, live = self._spread(mask)
        # Triton leaves these lanes undefined, and its code for NVIDIA's GPUs zeroes them.
        padding = at_rank(data_of(0 if other is None else other), offsets.dim())
        return Block(self.memory.load(offsets, live, padding))

    def store(self, value: Any, mask: Any = None, add: bool = False) -> None:
        offsets, live, values = self._spread(mask, Block(data_of(value)).to(self.memory.dtype))
        if offsets.shape[1:] != self.offsets.data.shape[1:]:
            raise TypeError("the value does not fit the pointers")
        self.memory.store(offsets, live, values, add)
