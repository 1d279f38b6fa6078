"""The device that a worker runs on, and the native jobs as functions of torch tensors."""

import functools
import math
import os
import random
from collections.abc import Sequence

import numpy
import torch
import triton

from warpvet import _native
from warpvet.options import ARCHS
from warpvet.sim import Module, driver
from warpvet.worker import Message
from warpvet.worker.failures import Obstacle
from warpvet.worker.pretence import Pretence

_NATIVE_DTYPES = {"float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool"}


@functools.cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def is_native(dtype: torch.dtype) -> bool:
    return dtype_name(dtype) in _NATIVE_DTYPES


class Device:
    def __init__(self, wanted: str, arch: str | None = None) -> None:
        self.pretence: Pretence | None = None
        self.ordinal = -1
        self.info: Message = {"name": "CPU", "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")}
        if wanted.startswith("cuda") or (wanted == "auto" and arch is None and torch.cuda.is_available()):
            self.ordinal = int(wanted.partition(":")[2] or 0)
            self.info = _native.describe_gpu(self.ordinal)
            self.info["arch"] = "sm_{major}{minor}".format(**self.info)
            if not torch.cuda.is_available():
                raise Obstacle("this PyTorch cannot use the GPU")
            # The driver has started, so PyTorch need not start NVML just to count the GPUs.
            vars(torch.cuda)["_device_count_nvml"] = lambda: -1
        else:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
            torch.set_num_threads(min(4, max(1, len(os.sched_getaffinity(0)) // 2)))
        self.is_gpu = self.ordinal >= 0
        self.place = torch.device("cuda", self.ordinal) if self.is_gpu else torch.device("cpu")
        self.info |= {"kind": self.place.type, "ordinal": self.ordinal}
        if not self.is_gpu and wanted != "cpu":
            self._simulate(arch or ARCHS[0])
        self.runs_kernels = self.is_gpu or self.pretence is not None
        self.started = False
        _set_exact_arithmetic()

    def _simulate(self, arch: str) -> None:
        simulated = driver.Driver(arch)
        self.info |= {"kind": "sim", "arch": arch, "name": f"simulated {arch}"}
        self.info |= {"major": simulated.get_device_capability()[0], "multiprocessors": driver.MULTIPROCESSORS[arch]}
        self.info["shared_memory_limit"] = driver.SHARED_MEMORY
        triton.runtime.driver.set_active(simulated)
        Module.default_arch = arch
        self.pretence = Pretence(self.info)

    def holds(self, tensor: torch.Tensor) -> bool:
        return tensor.device == self.place and not (self.pretence and self.pretence.was_sent_to_host(tensor))

    def is_capturing(self) -> bool:
        return self.is_gpu and torch.cuda.is_current_stream_capturing()

    def start(self, spins: bool = False) -> None:
        """Makes the CUDA context. A build that comes first does not hold the GPU's memory.

        A process that `spins` sees the GPU finish sooner, but keeps a core from the other checks while it waits.
        """
        if self.is_gpu and not self.started:
            if not spins:
                _native.sleep_while_waiting(self.ordinal)
            torch.cuda.set_device(self.ordinal)
            Fingerprints([torch.zeros(1, device=self.place)])
            self.synchronize()
        self.started = True

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        numpy.random.seed(seed % 2**32)
        random.seed(seed)
        if self.is_gpu and self.started:
            torch.cuda.default_generators[self.ordinal].manual_seed(seed)

    def random_state(self) -> tuple[bytes, int]:
        offset = torch.cuda.default_generators[self.ordinal].get_offset() if self.is_gpu else 0
        return torch.get_rng_state().numpy().tobytes(), offset

    def synchronize(self) -> None:
        if self.is_gpu:
            torch._C._cuda_synchronize()

    def has_faulted(self) -> bool:
        """After a stray access, for one, every later call of the driver fails too."""
        try:
            if self.is_gpu and torch.cuda.is_initialized():
                self.synchronize()
        except RuntimeError:
            return True
        return False

    def take(self, tensor: torch.Tensor, dtype: torch.dtype | None = None, copy: bool = True) -> torch.Tensor:
        """To the device, with no wait for it: the driver has read pageable memory by the time that it returns."""
        is_staged = self.is_gpu and tensor.is_cpu and not tensor.is_pinned()
        return tensor.to(self.place, dtype, non_blocking=is_staged, copy=copy)

    def export(self, tensors: Sequence[torch.Tensor]) -> list[_native.Tensor]:
        """Dense copies that can be sent. Large ones stay on the GPU."""
        plain = [_in_native_type(tensor.detach()) for tensor in tensors]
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
        copy = _native.Tensor(dtype_name(tensor.dtype), list(tensor.shape), self.ordinal if shared else -1)
        self.view(copy).copy_(tensor)
        if shared:
            self.synchronize()
        return copy

    def view(self, tensor: _native.Tensor) -> torch.Tensor:
        dtype = getattr(torch, tensor.dtype)
        if 0 in tensor.shape:
            return torch.empty(tensor.shape, dtype=dtype)
        return tensor.bytes(self.ordinal).view(dtype).view(tensor.shape)


def _set_exact_arithmetic() -> None:
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cudnn.deterministic = True
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    torch._C._set_deterministic_fill_uninitialized_memory(False)


def _in_native_type(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_complex():
        return torch.view_as_real(tensor.resolve_conj())
    if is_native(tensor.dtype):
        return tensor
    return tensor.float() if tensor.is_floating_point() else tensor.long()


def _queue(device: torch.device) -> tuple[int, int]:
    """The ordinal and the stream on which a native job follows PyTorch's work."""
    return (device.index, torch._C._cuda_getCurrentRawStream(device.index)) if device.type == "cuda" else (-1, 0)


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
    """One number a tensor, of its contents now. If not `exact`, it ignores the order of the elements.

    Nothing waits for the GPU until they are read: on a shared one, each wait costs a switch of context.
    """

    def __init__(self, tensors: Sequence[torch.Tensor], exact: bool = True) -> None:
        self._count = len(tensors)
        self._sums: list[tuple[list[int], torch.Tensor]] = []
        places = [tensor.device for tensor in tensors]
        for device in {place for place in places if place.type != "meta"}:
            here = [index for index, place in enumerate(places) if place == device]
            sums = torch.zeros(len(here), dtype=torch.int64, device=device)
            first, queue = sums.data_ptr(), _queue(device)
            for step, index in enumerate(here):
                values = _in_native_type(tensors[index].detach()).contiguous()
                name = dtype_name(values.dtype)
                _native.fingerprint(values.data_ptr(), name, values.numel(), exact, first + 8 * step, *queue)
            self._sums.append((here, sums))

    @functools.cached_property
    def values(self) -> list[int]:
        found = {index: value for here, sums in self._sums for index, value in zip(here, sums.tolist(), strict=True)}
        return [found.get(index, 0) for index in range(self._count)]

    def changes_since(self, before: "Fingerprints") -> list[int]:
        return [index for index, pair in enumerate(zip(before.values, self.values, strict=True)) if pair[0] != pair[1]]


def running_sums(terms: torch.Tensor) -> torch.Tensor:
    """The cumulative sum along the last axis, with one fp32 total and one term at a time."""
    rows = terms.to(torch.float32, copy=True, memory_format=torch.contiguous_format).contiguous()
    if rows.numel() > 0:
        _native.running_sum(rows.data_ptr(), rows.numel() // rows.size(-1), rows.size(-1), *_queue(rows.device))
    return rows
