import numbers
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from warpvet import _native
from warpvet._native import UsageError
from warpvet.options import ARCHS
from warpvet.sim.launcher import Launch, Launcher, Settings, Size, plain_name
from warpvet.sim.nvcc import compile_to_ptx
from warpvet.sim.results import Result
from warpvet.source import text_of

_MOST_BYTES = 64 << 20


class Module:
    """Hand-written kernels on the simulator.

    `source` is the path of a .cu or .ptx file, or the text of one. CUDA C++ is compiled by nvcc for `arch`; PTX names
    its own target. Malformed PTX raises UsageError with its line.
    """

    default_arch = ARCHS[0]

    def __init__(self, source: str | os.PathLike[str], arch: str | None = None, nvcc_flags: Sequence[str] = ()) -> None:
        arch = Module.default_arch if arch is None else arch
        if arch not in ARCHS:
            raise UsageError(f"unknown architecture {arch!r}; the simulator has {' and '.join(ARCHS)}")
        if not isinstance(source, str | os.PathLike):
            raise UsageError(f"a module is made from a path or from text, not from a {type(source).__name__}")
        if isinstance(nvcc_flags, str):
            raise UsageError(f"nvcc_flags is a list of flags, such as {nvcc_flags.split()}, and not one string")
        with Launcher.current.compiling():
            self.ptx = _ptx_of(source, arch, nvcc_flags)
            try:
                self._machine = _native.SimModule(self.ptx)
            except _native.Malformed as error:
                raise UsageError(f"the PTX is malformed at {error}") from None

    @property
    def kernels(self) -> list[str]:
        return self._machine.kernels()

    def launch(
        self,
        name: str,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        *args: Any,
        shared: int = 0,
        cluster: int | Sequence[int] = 1,
        cooperative: bool = False,
        seed: int = 0,
        budget: int = Settings.warp_budget,
        threads: int = 0,
    ) -> Result:
        """Runs a kernel to its end. Raises Fault if it does anything that can change its result.

        The arguments are tensors or arrays on the CPU, numbers, None, bytes, TensorMap or Unwritten. `shared` is the
        dynamic shared memory in bytes. `cluster` is in blocks, for a kernel that does not state its own. The blocks of
        a `cooperative` launch may wait for the whole grid. `seed` chooses the schedule. A warp that runs `budget`
        instructions is endless. `threads` are the host's, by default one for each core.
        """
        for label, amount in {"shared": shared, "seed": seed, "budget": budget, "threads": threads}.items():
            if not isinstance(amount, int) or not 0 <= amount < (1024 if label == "threads" else 2**63):
                raise UsageError(f"{label} must be a whole number from 0 up, and not huge; got {amount!r}")
        settings = Settings(seed=seed, warp_budget=budget, threads=threads)
        names = [f"argument {index}" for index in range(len(args))]
        shape = _size(grid, "grid"), _size(block, "block"), shared
        launch = Launch(self._machine, self.ptx, self._find(str(name)), *shape, args, names, settings)
        launch.cluster, launch.is_cooperative = _size(cluster, "cluster"), bool(cooperative)
        return Launcher.current.launch(launch)

    def _find(self, name: str) -> str:
        """A C++ kernel answers to its plain name too, unless it has overloads."""
        mangled = [known for known in self.kernels if plain_name(known) == name]
        return mangled[0] if len(mangled) == 1 and name not in self.kernels else name


def _size(given: int | Sequence[int], label: str) -> Size:
    sides = tuple(given) if isinstance(given, Sequence) else (given,)
    if not 1 <= len(sides) <= 3 or not all(
        isinstance(side, numbers.Integral) and 0 < int(side) < 2**32 for side in sides
    ):
        raise UsageError(f"a {label} is one to three whole numbers above 0, not {given!r}")
    x, y, z = (*map(int, sides), 1, 1)[:3]
    return x, y, z


def _ptx_of(source: str | os.PathLike[str], arch: str, flags: Sequence[str]) -> str:
    if isinstance(source, str) and ("\n" in source or not source.lower().endswith((".cu", ".ptx"))):
        data = source.encode("utf-8", "replace")
    else:
        data = _read(Path(source))
        if Path(source).suffix.lower() == ".cu":
            return compile_to_ptx(Path(source), arch, flags)
    text = text_of(data)
    is_cuda = "__global__" in text and not re.search(r"^\s*\.version\s", text, re.MULTILINE)
    return compile_to_ptx(text, arch, flags) if is_cuda else text


def _read(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > _MOST_BYTES:
        raise UsageError(f"{path} is over the limit of 64 MiB")
    return data
