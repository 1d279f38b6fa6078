"""What the fork server does once, and what each worker then does first."""

import gc
import warnings

import torch

from warpvet import _native
from warpvet.options import simulated_arch
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.cpu import CpuDevice
from warpvet.worker.devices.cuda.device import CudaDevice
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.devices.torch_internals import without_dispatch_modes
from warpvet.worker.failures import Obstacle
from warpvet.worker.hooks import require_hooks
from warpvet.worker.languages.table import LANGUAGES
from warpvet.worker.reference.footprint import CostCounter


def warm_up(folder: str) -> None:
    """Does what each worker would otherwise pay for. It must make no CUDA context and no thread."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with torch.device("meta"), CostCounter():
        layers = torch.nn.Sequential(torch.nn.Conv1d(2, 2, 1), torch.nn.LayerNorm(2), torch.nn.Linear(2, 2))
        (layers(torch.rand(1, 2, 2)) * 2).softmax(-1).mean()
    with without_dispatch_modes():
        # Its first use imports a module.
        pass
    for language in LANGUAGES:
        language.warm_up(folder)
    # The collector would otherwise touch, and so copy, every page of the fork server in each worker.
    gc.freeze()


def open_device(wanted: str, arch: str | None = None) -> Device:
    """`wanted` is as `--device` takes it."""
    for language in LANGUAGES:
        require_hooks(language.hooks)
    if wanted.startswith("cuda") or (wanted == "auto" and arch is None and torch.cuda.is_available()):
        try:
            return CudaDevice(int(wanted.partition(":")[2] or 0))
        except _native.CannotJudge as error:
            raise Obstacle(str(error)) from None
    if wanted == "cpu":
        return CpuDevice()
    device = SimulatedDevice(simulated_arch(arch or ""))
    for language in LANGUAGES:
        language.use_simulator(device)
    return device
