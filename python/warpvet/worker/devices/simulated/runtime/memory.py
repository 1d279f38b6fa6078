"""The addresses that compiled host code is given for the simulated GPU's memory."""

import ctypes
import dataclasses
import weakref

import torch

from warpvet.worker.devices.torch_internals import without_dispatch_modes

# A device's address is the host's with this bit set. So host code that reads through one crashes, as it does on a GPU.
DEVICE_BIT = 1 << 55


@dataclasses.dataclass
class Place:
    storage: torch.UntypedStorage
    dtype: torch.dtype
    offset: int

    def bytes(self, size: int) -> torch.Tensor | None:
        """None if they run past the end."""
        fits = self.offset + size <= self.storage.nbytes()
        return view_of(self.storage, torch.uint8, self.offset, (size,), (1,)) if fits else None

    def rest(self) -> torch.Tensor:
        """From here to the end, in the storage's dtype where that fits."""
        left = self.storage.nbytes() - self.offset
        dtype = self.dtype if self.offset % self.dtype.itemsize == 0 and left >= self.dtype.itemsize else torch.uint8
        return view_of(self.storage, dtype, self.offset // dtype.itemsize, (left // dtype.itemsize,), (1,))


class Memory:
    """It keeps nothing alive."""

    def __init__(self) -> None:
        self._storages: weakref.WeakValueDictionary[tuple[int, torch.dtype], torch.UntypedStorage]
        self._storages = weakref.WeakValueDictionary()

    def expose(self, tensor: torch.Tensor, is_pinned: bool = False) -> int:
        """The address of its storage. Both the host and the device can reach pinned memory."""
        storage = tensor.untyped_storage()
        address = storage.data_ptr() | (0 if is_pinned or not storage.nbytes() else DEVICE_BIT)
        self._storages[address, tensor.dtype] = storage
        return address

    def find(self, address: int) -> Place | None:
        for (start, dtype), storage in self._storages.items():
            # A storage that was resized has moved.
            if 0 <= address - start < storage.nbytes() and storage.data_ptr() == start & ~DEVICE_BIT:
                return Place(storage, dtype, address - start)
        return None

    def storages(self) -> list[torch.UntypedStorage]:
        return list(self._storages.values())


def host_bytes(address: int, size: int) -> torch.Tensor:
    return torch.frombuffer((ctypes.c_ubyte * size).from_address(address), dtype=torch.uint8)


def view_of(
    storage: torch.UntypedStorage, dtype: torch.dtype, offset: int, sizes: tuple[int, ...], strides: tuple[int, ...]
) -> torch.Tensor:
    with without_dispatch_modes():
        return torch.empty(0, dtype=dtype).set_(storage, offset, sizes, strides)
