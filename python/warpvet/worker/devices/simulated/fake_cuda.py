"""Makes the CPU pass for a GPU, so that code which checks for one takes the path with its kernels.

Only the problem's and the kernel's code is told so. PyTorch, Triton and warpvet see the truth.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from warpvet.protocol.messages import DeviceInfo
from warpvet.worker.devices.simulated import fake_streams
from warpvet.worker.devices.simulated.fake_properties import Properties, describe_gpu
from warpvet.worker.devices.simulated.fake_tensors import disguise_tensors, redirect_factories
from warpvet.worker.devices.simulated.patches import Patches, names_gpu, pretend
from warpvet.worker.devices.simulated.residence import Residence

HOOKS = """
    torch._C:TensorBase torch.overrides:_get_current_function_mode_stack torch.jit._builtins:_register_builtin
    torch.utils._device:_device_constructors torch.utils._device:DeviceContext
"""
# Each of our stand-ins, and what it stands for.
STAND_INS: dict[type, Any] = {
    fake_streams.Stream: torch.cuda.Stream,
    fake_streams.Event: torch.cuda.Event,
    Properties: getattr(torch._C, "_CudaDeviceProperties", None),
}


class _AnyGenerator(type):
    """Stands for torch.Generator, whose constructor cannot be replaced. Every generator is really the CPU's."""

    def __call__(cls, device: Any = "cpu") -> torch.Generator:
        return torch._C.Generator("cpu" if names_gpu(device) else device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)


class FakeCuda(Residence):
    def __init__(self, info: DeviceInfo, multiprocessors: int) -> None:
        super().__init__()
        fake_streams.Stream.order = self.streams
        # The code and the cause of the runtime's last error, until someone asks for it.
        self.launch_error: tuple[Any, ...] | None = None
        # The candidate's worker sets this.
        self.refuse: Callable[[str], Exception] = RuntimeError
        self._patches = Patches()
        disguise_tensors(self, self._patches)
        redirect_factories(self, self._patches)
        self.properties = describe_gpu(self._patches, info, multiprocessors)
        self._replace_streams()
        self._patches.replace("torch:Generator", _AnyGenerator("Generator", (), {"__module__": "torch"}))

    def close(self) -> None:
        """Puts PyTorch back as it was. A worker never does."""
        self._patches.undo()

    def _replace_streams(self) -> None:
        for module in (torch.cuda, torch.accelerator):
            for name in fake_streams.FUNCTIONS.keys() & vars(module).keys():
                self._patches.replace(
                    f"{module.__name__}:{name}", pretend(fake_streams.FUNCTIONS[name], getattr(module, name))
                )
        for stand_in in fake_streams.CLASSES:
            self._patches.replace(f"torch.cuda:{stand_in.__name__}", stand_in)
        self._patches.replace("torch.cuda:CUDAGraph.__new__", functools.partial(self._refuse, "CUDAGraph"))

    def _refuse(self, name: str, *args: Any, **kwargs: Any) -> None:
        raise self.refuse(f"the simulator does not support torch.cuda.{name}")
