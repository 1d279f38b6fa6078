"""The candidate's memory: on a GPU the guarded heap, which replaces PyTorch's allocator; on the CPU only a poison."""

import contextlib
from collections.abc import Iterator

import torch

from warpvet import _native
from warpvet.worker.device import Device


class Heap:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._placement = "roomy"
        self._wait = False
        self.poison = 0
        self.poisoned: set[int] = set()
        if device.is_gpu:
            allocator = torch.cuda.memory.CUDAPluggableAllocator(_native.__file__, "warpvet_allocate", "warpvet_free")
            torch.cuda.memory.change_current_allocator(allocator)
            # Another allocator keeps no statistics, and asking for them would raise.
            torch.cuda.memory.memory_stats_as_nested_dict = lambda device=None: {}
            torch.cuda.reset_peak_memory_stats = lambda device=None: None

    @property
    def guarded(self) -> bool:
        return self._placement != "roomy"

    def configure(self, placement: str = "roomy", poison: int = 0, wait_for_poison: bool = False) -> None:
        self._placement, self.poison, self._wait = placement, poison, wait_for_poison
        self.poisoned.clear()
        if self._device.is_gpu:
            _native.configure_heap(self._device.ordinal, placement, poison, wait_for_poison)

    def poison_on_host(self, storage: torch.UntypedStorage) -> None:
        storage.fill_(self.poison)  # type: ignore[attr-defined]
        if self.poison:
            self.poisoned.add(storage.data_ptr())

    @contextlib.contextmanager
    def roomy(self) -> Iterator[None]:
        placement = self._placement
        self.configure("roomy", self.poison, self._wait)
        try:
            yield
        finally:
            self.configure(placement, self.poison, self._wait)

    def find_stray_write(self) -> str | None:
        """Waits for the GPU, and looks at every margin."""
        stray = _native.inspect_heap(self._device.ordinal)[0] if self._device.is_gpu else None
        if stray is None:
            return None
        offset, size = stray
        where = f"{-offset} byte(s) before the start" if offset < 0 else f"{offset - size + 1} byte(s) past the end"
        return f"it writes {where} of a tensor of {size} bytes"

    def asked_for_more_than_exists(self) -> bool:
        """After an allocation failed: whether it would have on an empty GPU too."""
        return self._device.is_gpu and _native.inspect_heap(self._device.ordinal)[1] > self._device.info["memory"]
