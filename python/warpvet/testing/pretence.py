"""Shows the caller's own process the GPU that a worker on the simulator sees."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from warpvet.protocol.messages import DeviceInfo
from warpvet.sim import Module, driver
from warpvet.testing.default_device import default_device
from warpvet.worker.devices.simulated import fake_cuda

_RealGenerator = torch.Generator


class _AnyGenerator(type):
    """Examples are often drawn with `torch.Generator("cuda")`, a class whose constructor cannot be replaced."""

    def __call__(cls, device: Any = "cpu") -> torch.Generator:
        return _RealGenerator("cpu" if fake_cuda.names_gpu(device) else device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _RealGenerator)


@contextlib.contextmanager
def pretend_gpu(arch: str) -> Iterator[None]:
    where = fake_cuda.pretend(lambda self: fake_cuda.GPU, driver.Driver.get_active_torch_device)
    info = DeviceInfo(arch=arch, shared_memory_limit=driver.SHARED_MEMORY)
    with (
        driver.triton_target(arch),
        contextlib.closing(fake_cuda.FakeCuda(info, driver.MULTIPROCESSORS[arch])),
        mock.patch.object(driver.Driver, "get_active_torch_device", where),
        mock.patch.object(Module, "default_arch", arch),
        mock.patch.object(torch, "Generator", _AnyGenerator("Generator", (), {"__module__": "torch"})),
        default_device("sim", arch),
    ):
        yield
