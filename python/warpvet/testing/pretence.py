"""Shows the caller's own process the GPU that a worker on the simulator sees."""

import contextlib
from collections.abc import Iterator
from unittest import mock

from warpvet.protocol.messages import DeviceInfo
from warpvet.sim import Module, driver
from warpvet.testing.default_device import default_device
from warpvet.worker.devices.simulated.fake_cuda import FakeCuda
from warpvet.worker.devices.simulated.fake_streams import GPU
from warpvet.worker.devices.simulated.patches import pretend
from warpvet.worker.languages.cuda_cpp.own_process import simulated_extensions


@contextlib.contextmanager
def pretend_gpu(arch: str) -> Iterator[None]:
    where = pretend(lambda self: GPU, driver.Driver.get_active_torch_device)
    info = DeviceInfo(arch=arch, shared_memory_limit=driver.SHARED_MEMORY)
    with (
        driver.triton_target(arch),
        contextlib.closing(FakeCuda(info, driver.MULTIPROCESSORS[arch])) as fake,
        simulated_extensions(fake, arch),
        mock.patch.object(driver.Driver, "get_active_torch_device", where),
        mock.patch.object(Module, "default_arch", arch),
        default_device("sim", arch),
    ):
        yield
