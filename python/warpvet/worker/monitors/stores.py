"""What the launches of one call stored on the simulator, and the line that stored an element."""

from collections.abc import Iterable
from typing import Any

import numpy
import torch

from warpvet.protocol.messages import Element, Fault
from warpvet.sim.results import Store
from warpvet.worker.devices.heap import Heap
from warpvet.worker.source_lines import line_in


class StoreLog:
    def __init__(self) -> None:
        self._stores: list[tuple[str, Store]] = []
        # They are kept alive, so that no later tensor takes an address that a store names.
        self._storages: list[torch.UntypedStorage] = []

    def add(self, kernel: str, stores: list[Store], arguments: Iterable[Any]) -> None:
        self._stores += [(kernel, store) for store in stores]
        self._storages += [one.untyped_storage() for one in arguments if stores and isinstance(one, torch.Tensor)]

    def reaches(self, first: int, last: int) -> bool:
        """Whether one of them wrote between these addresses."""
        return any(store.end > first and store.start <= last for _, store in self._stores)

    def find(self, sought: Element, tensor: torch.Tensor | None, heap: Heap) -> Fault | None:
        if tensor is not None and tensor.numel() > sought.index and (stores := self._into(tensor.untyped_storage())):
            place = numpy.unravel_index(sought.index, tensor.shape)
            offset = sum(int(index) * stride for index, stride in zip(place, tensor.stride(), strict=True))
            address = tensor.data_ptr() + offset * tensor.element_size()
            kernel, store = min(stores, key=lambda one: max(one[1].start - address, address + 1 - one[1].end, 0))
            return Fault(detail=f"{kernel} stores {sought.label} at this line", line=line_in(store.file, store.line))
        # PyTorch made the result from what a kernel stored, so the gap is in some earlier tensor.
        for storage in reversed(self._storages):
            if storage.data_ptr() in heap.poisoned and _holds_poison(storage, heap) and (stores := self._into(storage)):
                kernel, store = stores[0]
                detail = f"{kernel} leaves part of a tensor unwritten at this line"
                return Fault(detail=detail, line=line_in(store.file, store.line))
        return None

    def _into(self, storage: torch.UntypedStorage) -> list[tuple[str, Store]]:
        """The latest first."""
        return [
            one
            for one in reversed(self._stores)
            if one[1].line and 0 <= one[1].start - storage.data_ptr() < storage.nbytes()
        ]


def _holds_poison(storage: torch.UntypedStorage, heap: Heap) -> bool:
    """Two bytes together are the least that no ordinary float has."""
    data = torch.empty(0, dtype=torch.uint8).set_(storage)
    return bool((data[: data.numel() // 2 * 2].view(-1, 2) == heap.poison).all(1).any())
