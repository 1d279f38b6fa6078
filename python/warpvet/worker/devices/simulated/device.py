import contextlib
from collections.abc import Iterable, Iterator

import torch

from warpvet.sim import Module, driver
from warpvet.worker.devices.cpu import CpuDevice
from warpvet.worker.devices.heap import Heap
from warpvet.worker.devices.simulated.fake_cuda import HOOKS, FakeCuda
from warpvet.worker.devices.simulated.operations import FakeGpuOperations, follow_new_threads, takes_cuda_path
from warpvet.worker.devices.torch_internals import OpOverload, count_tensors_on, without_dispatch_modes
from warpvet.worker.hooks import require_hooks


class SimulatedDevice(CpuDevice):
    runs_kernels = True

    def __init__(self, arch: str) -> None:
        super().__init__()
        require_hooks(HOOKS)
        self.info.kind, self.info.arch, self.info.name = "sim", arch, f"simulated {arch}"
        self.info.shared_memory_limit = driver.SHARED_MEMORY
        Module.default_arch = arch
        self.fake_cuda = FakeCuda(self.info, driver.MULTIPROCESSORS[arch])
        self.streams = self.fake_cuda.streams
        follow_new_threads(self.fake_cuda)

    def make_heap(self) -> Heap:
        return _Heap()

    def holds(self, tensor: torch.Tensor) -> bool:
        return super().holds(tensor) and not self.fake_cuda.is_on_host(tensor)

    @contextlib.contextmanager
    def in_call(self) -> Iterator[None]:
        fake, was_in_call = self.fake_cuda, self.fake_cuda.is_in_call
        fake.is_in_call = True
        try:
            with FakeGpuOperations(fake):
                yield
        finally:
            fake.is_in_call = was_in_call
        self.streams.catch_up()

    def note_held(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors:
            self.fake_cuda.put_on_gpu(tensor)

    def runs_cuda_kernel_of(self, operation: OpOverload) -> bool:
        return takes_cuda_path(operation)

    def current_stream(self) -> int:
        return self.streams.current.handle

    def delay_current_stream(self) -> None:
        self.streams.delay()

    def delay_default_stream(self) -> None:
        with self.streams.on(self.streams.default):
            self.streams.delay()

    def is_in_use(self, storage: torch.UntypedStorage) -> bool:
        return count_tensors_on(storage) > self.streams.count_kept(storage)

    def synchronize(self) -> None:
        self.streams.synchronize()

    def take_launch_error(self) -> str:
        error, self.fake_cuda.launch_error = self.fake_cuda.launch_error, None
        return str(error[1]) if error else ""


class _Heap(Heap):
    def poison_on_host(self, storage: torch.UntypedStorage) -> None:
        # The poison is no work of the kernel's, so no stream may delay it.
        with without_dispatch_modes():
            super().poison_on_host(storage)
