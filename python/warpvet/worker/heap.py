"""The candidate's memory: on a GPU the guarded heap, which replaces PyTorch's allocator; on the CPU only a poison."""

import contextlib
from collections.abc import Iterator

import torch

from warpvet import _native
from warpvet.worker.device import Device

# A library that makes its own allocations, such as cuBLAS, may fail with less than this free.
_LEAST_FREE_MEMORY = 512 << 20
# The stated size is run only if a kernel as wasteful as the reference needs far less of the GPU than this.
_MOST_OF_THE_GPU = 0.9


class Heap:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._placement = "roomy"
        self._wait = False
        self._refused = 0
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
        stray = self._inspect()
        if stray is None:
            return None
        offset, size = stray
        where = f"{-offset} byte(s) before the start" if offset < 0 else f"{offset - size + 1} byte(s) past the end"
        return f"it writes {where} of a tensor of {size} bytes"

    def forget_refusals(self) -> None:
        self._refused = 0

    def asked_for_nearly_all(self) -> bool:
        """Whether an allocation failed that would have on a GPU with no other check too."""
        self._inspect()
        return bool(self._refused > _MOST_OF_THE_GPU * self._device.info["memory"])

    def has_run_out(self) -> bool:
        is_used = self._device.is_gpu and self._device.started
        return self._refused > 0 or (is_used and _native.free_gpu_memory(self._device.ordinal) < _LEAST_FREE_MEMORY)

    def _inspect(self) -> tuple[int, int] | None:
        if not self._device.is_gpu or not (self._device.started or torch.cuda.is_initialized()):
            return None
        stray, refused = _native.inspect_heap(self._device.ordinal)
        self._refused = max(self._refused, refused)
        return stray
