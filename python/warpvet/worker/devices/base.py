"""What a worker needs of a device. As it stands here, it is the host."""

import contextlib
import mmap
import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy
import torch

from warpvet import _native
from warpvet.protocol.messages import DeviceInfo
from warpvet.worker.devices import torch_internals
from warpvet.worker.devices.heap import Heap
from warpvet.worker.devices.jobs import dtype_name, in_native_type
from warpvet.worker.hooks import require_hooks

NEEDS_GPU = "the kernel needs a GPU, and the device is the CPU"
_MAP_NORESERVE = 0x4000
_DELAY_MILLISECONDS = 60


class Device:
    is_gpu = False
    runs_kernels = False

    def __init__(self, info: DeviceInfo, place: torch.device) -> None:
        require_hooks(torch_internals.HOOKS)
        self.info = info
        self.place = place
        _set_exact_arithmetic()

    def make_heap(self) -> Heap:
        """For the candidate's worker, before its first allocation."""
        return Heap()

    def start(self, spins: bool = False) -> None:
        """Makes a GPU's context. A build that comes first does not hold the GPU's memory.

        A process that `spins` sees the GPU finish sooner, but keeps a core from the other checks while it waits.
        """

    def holds(self, tensor: torch.Tensor) -> bool:
        return tensor.device == self.place

    def runs_cuda_kernel_of(self, operation: torch_internals.OpOverload) -> bool:
        """Of an operator that a library registered."""
        return self.is_gpu

    def current_stream(self) -> int:
        return 0

    def in_call(self) -> contextlib.AbstractContextManager[Any]:
        """Round code whose tensors must be where they would be on a GPU, such as a call of either model."""
        return contextlib.nullcontext()

    def note_held(self, tensors: Iterable[torch.Tensor]) -> None:
        """These were put on the device for the kernel."""

    def delay_current_stream(self) -> None:
        """Its work starts only after all that other streams are given meanwhile."""
        _native.delay_stream(self.info.ordinal, self.current_stream(), _DELAY_MILLISECONDS)

    def delay_default_stream(self) -> None:
        _native.delay_stream(self.info.ordinal, 0, _DELAY_MILLISECONDS)

    def is_in_use(self, storage: torch.UntypedStorage) -> bool:
        """Whether a tensor of the kernel's still lies in it."""
        return torch_internals.count_tensors_on(storage) > 0

    def handle_of(self, stream: torch.Stream) -> int:
        """As `current_stream` gives it."""
        return stream.stream_id

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        pass

    def keep_pace(self) -> None:
        """Sleeps until the work that came before the last such call is done."""

    def take_launch_error(self) -> str:
        """Empty unless CUDA refused a call and no one has asked since. The error is then forgotten."""
        return ""

    def has_faulted(self) -> bool:
        """After a stray access on a GPU, for one, every later call of the driver fails too."""
        return False

    def free_cached_memory(self) -> None:
        pass

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        numpy.random.seed(seed % 2**32)
        random.seed(seed)

    def random_state(self) -> object:
        return torch.get_rng_state().numpy().tobytes()

    def take(self, tensor: torch.Tensor, dtype: torch.dtype | None = None, copy: bool = True) -> torch.Tensor:
        """To the device, with no wait for it: the driver has read pageable memory by the time that it returns."""
        is_staged = self.is_gpu and tensor.is_cpu and not tensor.is_pinned()
        return tensor.to(self.place, dtype, non_blocking=is_staged, copy=copy)

    def hollow(self, size: int, fill: int) -> torch.Tensor:
        """So many bytes on a GPU, over little memory."""
        return _native.allocate_hollow(self.info.ordinal, size, fill).bytes(self.info.ordinal)

    def export(self, tensors: Sequence[torch.Tensor]) -> list[_native.Tensor]:
        """Dense copies that can be sent. Large ones stay on the GPU."""
        plain = [in_native_type(tensor.detach()) for tensor in tensors]
        # A network's hundreds of running statistics cross to the host together.
        tiny = [i for i, one in enumerate(plain) if one.device == self.place and one.dim() == 1 and one.numel() <= 4096]
        for dtype in {plain[index].dtype for index in tiny} if len(tiny) > 4 else ():
            group = [index for index in tiny if plain[index].dtype == dtype]
            together = torch.cat([plain[index] for index in group]).cpu()
            for index, piece in zip(group, together.split([plain[index].numel() for index in group]), strict=True):
                plain[index] = piece
        return [self._export(tensor) for tensor in plain]

    def _export(self, tensor: torch.Tensor) -> _native.Tensor:
        shared = tensor.device == self.place and self.is_gpu and tensor.numel() >= _native.LARGE_TENSOR
        copy = _native.Tensor(dtype_name(tensor.dtype), list(tensor.shape), self.info.ordinal if shared else -1)
        self.view(copy).copy_(tensor)
        if shared:
            self.synchronize()
        return copy

    def view(self, tensor: _native.Tensor) -> torch.Tensor:
        dtype = getattr(torch, tensor.dtype)
        if 0 in tensor.shape:
            return torch.empty(tensor.shape, dtype=dtype)
        return tensor.bytes(self.info.ordinal).view(dtype).view(tensor.shape)


def hollow_on_host(size: int) -> torch.Tensor:
    """So many zero bytes, which take no memory until they are written."""
    return torch.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE), dtype=torch.uint8)


def _set_exact_arithmetic() -> None:
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch_internals.set_deterministic(True)
