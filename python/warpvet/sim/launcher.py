"""Stands between every launch and the machine, so that the verifier can choose its conditions and see its findings."""

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from warpvet import _native
from warpvet.sim.arguments import Packer, Unwritten
from warpvet.sim.results import Fault, Finding, LineUse, Result, Store

Size = tuple[int, int, int]


def plain_name(mangled: str) -> str:
    """The last of the length-prefixed names at the start of a C++ symbol. Any other name is plain already."""
    start = re.match(r"_Z(N?)L?", mangled)
    name, rest = "", mangled[start.end() :] if start else ""
    while start and (length := re.match(r"[0-9]{1,6}", rest)) and (start[1] or not name):
        name, rest = rest[length.end() :][: int(length[0])], rest[length.end() + int(length[0]) :]
    return name or mangled


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    poison: int = 0xFF
    warp_budget: int = 2**27
    budget: int = 2**62
    threads: int = 0
    trace_nan: bool = False
    trace_stores: bool = False
    trace_lines: bool = False
    is_sampled: bool = False


@dataclasses.dataclass
class Launch:
    machine: _native.SimModule
    ptx: str
    name: str
    grid: Size
    block: Size
    shared: int
    arguments: Sequence[Any]
    names: Sequence[str]
    settings: Settings
    is_generated: bool = False
    reached: Sequence[tuple[str, Any]] = ()
    """Tensors that it may touch besides its arguments, each after its name."""
    cluster: Size = (1, 1, 1)
    """In blocks. A kernel that states its own needs none here."""
    is_cooperative: bool = False

    @property
    def plain_name(self) -> str:
        return plain_name(self.name)

    def run(self, poisoned: set[int] | None = None) -> Result:
        """`poisoned` are the addresses of storages that hold the poison."""
        parameters = self.machine.parameters(self.name)
        if len(parameters) != len(self.arguments):
            raise _native.UsageError(f"{self.name} takes {len(parameters)} arguments, and got {len(self.arguments)}")
        packer = Packer(self.machine, self.settings.poison, poisoned or set())
        for value in self.arguments:
            if isinstance(value, Unwritten):
                packer.poison(value.tensor)
        named = zip(self.arguments, self.names, parameters, strict=True)
        packed = [packer.pack(value, name, *parameter) for value, name, parameter in named]
        for name, tensor in self.reached:
            packer.address(tensor, name)
        shape = self.grid, self.block, self.shared
        settings = vars(self.settings) | {"cluster": self.cluster, "is_cooperative": self.is_cooperative}
        findings, finished, instructions, effort, forms, stores, lines = self.machine.launch(
            self.name, *shape, packed, packer.buffers, settings
        )
        found = [Finding(*fields) for fields in findings]
        found = [dataclasses.replace(one, message=one.message.replace(self.name, self.plain_name, 1)) for one in found]
        stored = [Store(*fields) for fields in stores]
        return Result(found, finished, instructions, effort, forms, self.ptx, stored, [LineUse(*one) for one in lines])


class Launcher:
    current: "Launcher"

    def compiling(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def launch(self, launch: Launch) -> Result:
        try:
            result = launch.run()
        except _native.TooLong as error:
            raise _native.Unsupported(str(error)) from None
        if any(finding.severity == "fault" for finding in result.findings):
            raise Fault(result)
        return result


Launcher.current = Launcher()
