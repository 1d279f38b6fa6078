"""The device of a whole test session."""

import contextlib

from warpvet import _native
from warpvet.options import ARCHS, Options
from warpvet.testing.default_device import default_device


def simulated_gpu(arch: str = ARCHS[0]) -> contextlib.AbstractContextManager[None]:
    """While it is open, this process sees a simulated GPU, and checks run on the simulator unless they say otherwise.

    A module that asks for the GPU as it is imported can then be imported, and examples made with `device="cuda"`.
    """
    from warpvet.testing.pretence import pretend_gpu  # It imports PyTorch.

    return pretend_gpu(arch)


def open_session(device: str, arch: str | None) -> contextlib.AbstractContextManager[None]:
    Options(device=device, arch=arch)
    if device == "sim" or (device == "auto" and (arch or not _has_gpu())):
        return simulated_gpu(arch or ARCHS[0])
    return default_device(device)


def _has_gpu() -> bool:
    try:
        _native.describe_gpu(0)
    except _native.CannotJudge:
        return False
    return True
