"""Launches for a language with host code of its own, which takes tensors by DLPack and passes on their addresses."""

import ctypes
import dataclasses
import struct
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from warpvet import _native
from warpvet.sim.driver import SHARED_MEMORY
from warpvet.sim.launcher import Launch, Launcher, Settings, Size
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.devices.torch_internals import tree_map_only

_CUDA = 2
# Where a DLTensor has its device's type and number.
_DEVICE_OFFSET = 8
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Exported:
    """A tensor that DLPack says is on the GPU. While this lives, a launch may be given its address."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, 0

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.tensor.__dlpack__()
        ctypes.memmove(_capsule_pointer(capsule, b"dltensor") + _DEVICE_OFFSET, struct.pack("<ii", _CUDA, 0), 8)
        return capsule


@dataclasses.dataclass
class Shape:
    grid: Size
    block: Size
    shared: int = 0
    cluster: Size = (1, 1, 1)
    is_cooperative: bool = False


class Program:
    """PTX that the simulator reads when it is first used."""

    def __init__(self, ptx: str) -> None:
        self.ptx = ptx
        self._machine: _native.SimModule | None = None

    @property
    def machine(self) -> _native.SimModule:
        if self._machine is None:
            with Launcher.current.compiling():
                self._machine = _native.SimModule(self.ptx)
        return self._machine

    def parameters(self, kernel: str) -> list[tuple[str, int]]:
        """The type and the size of each."""
        with Launcher.current.compiling():
            return list(self.machine.parameters(kernel))


class ForeignLaunches:
    def __init__(self, device: SimulatedDevice) -> None:
        self._device = device
        self._exported: weakref.WeakSet[Exported] = weakref.WeakSet()

    def export(self, value: Any) -> Any:
        """Whatever is no tensor on the simulated GPU is left as it is."""
        if not isinstance(value, torch.Tensor) or self._device.fake_cuda.is_on_host(value):
            return value
        exported = Exported(value)
        self._exported.add(exported)
        return exported

    def export_all(self, tree: Any) -> Any:
        """A call through TVM's FFI takes tensors that require gradients too."""
        return tree_map_only(torch.Tensor, lambda tensor: self.export(tensor.detach()), tree)

    def launch(
        self, program: Program, kernel: str, shape: Shape, arguments: Sequence[bytes], names: Sequence[str]
    ) -> None:
        """Each address of a tensor, even in a structure, becomes one that the simulator sets far from any other."""
        if shape.shared > SHARED_MEMORY:
            raise RuntimeError(f"{kernel} uses too much shared data: {shape.shared:,} bytes, of {SHARED_MEMORY:,}")
        reached: dict[int, tuple[str, torch.Tensor]] = {}
        moved = []
        for name, data in zip(names, arguments, strict=True):
            words = list(struct.unpack_from(f"<{len(data) // 8}Q", data))
            for at, word in enumerate(words):
                if (tensor := self._find(word)) is not None:
                    start = tensor.untyped_storage().data_ptr()
                    reached.setdefault(start, (name, tensor))
                    words[at] = program.machine.address(list(reached).index(start), start, word)
            moved.append(struct.pack(f"<{len(words)}Q", *words) + data[8 * len(words) :])
        launch = Launch(
            program.machine, program.ptx, kernel, shape.grid, shape.block, shape.shared, moved, names, Settings(), True
        )
        launch.reached, launch.cluster, launch.is_cooperative = [*reached.values()], shape.cluster, shape.is_cooperative
        try:
            Launcher.current.launch(launch)
        except _native.UsageError as error:
            raise RuntimeError(f"CUDA error: invalid argument; {error}") from None

    def _find(self, address: int) -> torch.Tensor | None:
        for exported in self._exported:
            storage = exported.tensor.untyped_storage()
            if 0 <= address - storage.data_ptr() < storage.nbytes():
                return exported.tensor
        return None
