"""The guarded heap of src/gpu/heap.cpp, which replaces PyTorch's allocator in the candidate's worker."""

import torch

from warpvet import _native
from warpvet.protocol.messages import DeviceInfo
from warpvet.worker.devices.heap import Heap, Placement

# A library that makes its own allocations, such as cuBLAS, may fail with less than this free.
_LEAST_FREE_MEMORY = 512 << 20
# A launch reserves a stack for every thread that the GPU can hold, so a kernel that spills much needs gigabytes.
_SHARE_FOR_STACKS = 0.25
# The stated size is run only if a kernel as wasteful as the reference needs far less of the GPU than this.
_MOST_OF_THE_GPU = 0.9


class GuardedHeap(Heap):
    def __init__(self, gpu: DeviceInfo) -> None:
        super().__init__()
        self._gpu = gpu
        self._refused = 0
        allocator = torch.cuda.memory.CUDAPluggableAllocator(_native.__file__, "warpvet_allocate", "warpvet_free")
        torch.cuda.memory.change_current_allocator(allocator)
        # Another allocator keeps no statistics, and asking for them would raise.
        torch.cuda.memory.memory_stats_as_nested_dict = lambda device=None: {}
        torch.cuda.reset_peak_memory_stats = lambda device=None: None

    def configure(self, placement: Placement = "roomy", poison: int = 0, wait_for_poison: bool = False) -> None:
        super().configure(placement, poison, wait_for_poison)
        _native.configure_heap(self._gpu.ordinal, placement, poison, wait_for_poison)

    def find_stray_write(self) -> str:
        stray = self._inspect()
        if stray is None:
            return ""
        offset, size = stray
        where = f"{-offset} byte(s) before the start" if offset < 0 else f"{offset - size + 1} byte(s) past the end"
        return f"it writes {where} of a tensor of {size} bytes"

    def forget_refusals(self) -> None:
        self._refused = 0

    def asked_for_nearly_all(self) -> bool:
        self._inspect()
        return self._refused > _MOST_OF_THE_GPU * self._gpu.memory

    def has_run_out(self, driver_says_so: bool) -> bool:
        least = max(_LEAST_FREE_MEMORY, _SHARE_FOR_STACKS * self._gpu.memory * driver_says_so)
        return self._refused > 0 or (torch.cuda.is_initialized() and _native.free_gpu_memory(self._gpu.ordinal) < least)

    def _inspect(self) -> tuple[int, int] | None:
        if not torch.cuda.is_initialized():
            return None
        stray, refused = _native.inspect_heap(self._gpu.ordinal)
        self._refused = max(self._refused, refused)
        return stray
