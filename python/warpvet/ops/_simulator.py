"""Runs the shipped PTX on the simulator. src/bindings/recurrence/simulator_queue.cpp calls these methods."""

import functools
import lzma
from collections.abc import Sequence

import torch
from torch import Tensor

from warpvet import _native, _recurrence
from warpvet.ops._places import Place
from warpvet.sim import driver
from warpvet.sim.arguments import ELEMENTS, SWIZZLES
from warpvet.sim.launcher import Launch, Launcher, Settings, Size

# Of an A100, and of the cards that the simulator stands for.
MULTIPROCESSORS = {80: 108, 90: driver.MULTIPROCESSORS["sm_90a"], 100: driver.MULTIPROCESSORS["sm_100a"]}


@functools.lru_cache(maxsize=8)
def load(image: str) -> tuple[_native.SimModule, str]:
    compressed = _recurrence.compressed_ptx(image)
    if not compressed:
        raise _native.Unsupported("this warpvet was built without nvcc, so it has no PTX to simulate")
    ptx = lzma.decompress(compressed).decode()
    return _native.SimModule(ptx), ptx


class Simulator(Place):
    """A kernel's one argument holds the host's addresses. It may touch `tensors`, and what is made here."""

    def __init__(self, capability: int, tensors: dict[str, Tensor | None]) -> None:
        super().__init__(torch.device("cpu"))
        self.multiprocessors = MULTIPROCESSORS[capability]
        self._reached = [(name, tensor) for name, tensor in tensors.items() if tensor is not None and tensor.numel()]

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """It holds NaN, so that a use of what no kernel wrote shows in the results."""
        tensor = super().empty(shape, dtype)
        if tensor.numel():
            tensor.view(torch.uint8).fill_(Settings.poison)
            self._reached.append((f"a result or workspace of shape {list(shape)}", tensor))
        return tensor

    def map(self, address: int, dtype: str, sizes: list[int], strides: list[int], box: list[int]) -> bytes:
        modes = ELEMENTS[getattr(torch, dtype)], SWIZZLES.index(128), False
        return _native.tensor_map(address, sizes, strides, box, *modes)

    def launch(self, image: str, kernel: str, grid: Size, threads: int, shared: int, argument: bytes) -> None:
        with Launcher.current.compiling():
            machine, ptx = load(image)
        shape = grid, (threads, 1, 1), shared
        Launcher.current.launch(
            Launch(machine, ptx, kernel, *shape, [argument], ["the job"], Settings(), reached=self._reached)
        )
