"""Loads a kernel's file with a stand-in for Triton, and runs its launches."""

import builtins
import functools
import inspect
import math
import re
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from mutation.emulator.blocks import Block, Diverged, data_of, uniform
from mutation.emulator.language import LANGUAGE, LIBDEVICE
from mutation.emulator.memory import Fault, Machine, Memory, Pointer, TooCostly

_GRID_LIMITS = 2**31 - 1, 65535, 65535
# On tensors with no values, only so many programs and turns of a loop are run at each end.
_ENDS = 2


def _ends(count: int) -> list[int]:
    return sorted({*range(min(_ENDS, count)), *range(max(0, count - _ENDS), count)})


class Emulated:
    """A kernel's file. Set `machine` before each call of the model in `names`."""

    def __init__(self, source: str) -> None:
        self.machine = Machine()
        self._grid: Sequence[int] = ()
        self._programs: Tensor | None = None
        self._memories: list[Memory] = []
        self._has_values = True
        language = SimpleNamespace(
            **LANGUAGE,
            program_id=self._program_id,
            num_programs=lambda axis: Block(data_of(self._grid[axis])),
            debug_barrier=self._barrier,
            libdevice=SimpleNamespace(**LIBDEVICE),
        )
        self._triton = SimpleNamespace(
            language=language,
            libdevice=language.libdevice,
            jit=lambda function: _Kernel(function, self),
            autotune=lambda configs, key: lambda kernel: kernel.tuned(configs),
            Config=lambda constants, **options: constants,
            cdiv=LANGUAGE["cdiv"],
            next_power_of_2=lambda n: n and 1 << (n - 1).bit_length(),
        )
        replaced = {"__import__": self._import, "range": self._range}
        self.names: dict[str, Any] = {"__name__": "kernel", "__builtins__": vars(builtins) | replaced}
        exec(re.sub(r"\w+\.is_cuda", "True", source), self.names)

    def _import(self, name: str, *rest: Any) -> Any:
        return self._triton if name.partition(".")[0] == "triton" else __import__(name, *rest)

    def _program_id(self, axis: int) -> Block:
        assert self._programs is not None
        return Block((self._programs // math.prod(self._grid[:axis]) % self._grid[axis]).int())

    def _barrier(self) -> None:
        for memory in self._memories:
            memory.pass_barrier()

    def _range(self, *bounds: Any) -> Any:
        return range(*bounds) if self._programs is None else self._loop(*bounds)

    def _loop(self, *bounds: Any) -> Iterator[Block]:
        start, stop, step = map(data_of, (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3])
        dtype = (start + stop + step).dtype
        if dtype.is_floating_point:
            raise TypeError("a loop counts in integers")
        turns = uniform((-((start.long() - stop) // step)).clamp(min=0))
        for turn in range(turns) if self._has_values else _ends(turns):
            yield Block((start + step.long() * turn).to(dtype))

    def _argument(self, value: Any, memories: dict[Any, Memory]) -> Any:
        if not isinstance(value, Tensor):
            return value if value is None else Block(data_of(value))
        key = id(value) if value.is_meta or not value.numel() else value.untyped_storage().data_ptr()
        if key not in memories:
            memories[key] = Memory(value.detach(), self.machine)
        return Pointer(memories[key], Block(data_of(value.storage_offset(), torch.int64)))

    def launch(self, kernel: "_Kernel", grid: Sequence[int], given: dict[str, Any]) -> None:
        self._grid = grid = (*grid, 1, 1)[:3]
        if not (count := math.prod(grid)):
            return
        if any(size > limit for size, limit in zip(grid, _GRID_LIMITS, strict=True)):
            raise Fault("grid-limit")
        memories: dict[Any, Memory] = {}
        arguments = {
            name: value if name in kernel.constants else self._argument(value, memories)
            for name, value in given.items()
        }
        self._memories = list(memories.values())
        self._has_values = all(memory.values is not None for memory in self._memories)
        widest = max((value for name, value in given.items() if name in kernel.constants), default=1)
        if self._has_values and count * widest > self.machine.budget:
            raise TooCostly
        waiting = [torch.arange(count) if self._has_values else torch.tensor(_ends(count), device="cpu")]
        try:
            while waiting:
                self._programs = programs = waiting.pop()
                diverged = False
                try:
                    kernel.function(**arguments)
                except Diverged as parting:
                    diverged = True
                    waiting += [programs[parting.keys == key] for key in parting.keys.unique()]
                for memory in self._memories:
                    memory.settle(undo=diverged)
        finally:
            self._programs = None


class _Kernel:
    def __init__(self, function: Callable[..., Any], file: Emulated) -> None:
        self.function, self._file = function, file
        self._names = list(inspect.signature(function).parameters)
        self.constants = set(function.__annotations__)
        self._configs: list[dict[str, int]] = [{}]

    def tuned(self, configs: list[dict[str, int]]) -> "_Kernel":
        self._configs = configs
        return self

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return functools.partial(self._launch, grid)

    def _launch(self, grid: Any, *arguments: Any, num_warps: int = 4, **named: Any) -> None:
        config = self._configs[self._file.machine.config % len(self._configs)]
        given = dict(zip(self._names, arguments, strict=False)) | named | config
        self._file.launch(self, grid(given) if callable(grid) else grid, given)
