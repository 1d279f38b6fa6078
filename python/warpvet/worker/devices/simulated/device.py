import torch

from warpvet.sim import Module, driver
from warpvet.worker.devices.cpu import CpuDevice
from warpvet.worker.devices.simulated.fake_cuda import HOOKS, FakeCuda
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

    def holds(self, tensor: torch.Tensor) -> bool:
        return super().holds(tensor) and not self.fake_cuda.was_sent_to_host(tensor)
