"""The commands of the ordinary build, read from PyTorch's ninja file, and the tools that run them."""

import dataclasses
import json
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

# Each is followed by a file that belongs to this one step.
_OWN_FILES = ("-c", "-o", "-MF", "--dependency-output")
_DEPENDENCY_FLAGS = ("-MMD", "-MD", "--generate-dependencies-with-compile")


class StepFailed(Exception):
    """It holds what the tool printed."""


@dataclasses.dataclass
class Step:
    """One source file's compiler and flags."""

    command: list[str]
    source: Path
    output: Path

    @property
    def is_cuda(self) -> bool:
        return self.output.name.endswith(".cuda.o")

    def compiling(self, source: Path, output: Path) -> list[str]:
        """The user's headers that it reads are listed beside the output."""
        return [*self.command, "-MMD", "-MF", f"{output}.deps", "-c", str(source), "-o", str(output)]


@dataclasses.dataclass
class Plan:
    folder: Path
    steps: list[Step]
    linker: list[str]
    link_flags: list[str]
    library: Path

    def link(self, objects: Iterable[Path], flags: Sequence[str]) -> None:
        run([*self.linker, *map(str, objects), *flags, "-o", str(self.library)], self.folder)


def read_plan(folder: Path) -> Plan:
    plan = Plan(folder, [], [], [], folder)
    for entry in json.loads(run(["ninja", "-t", "compdb"], folder)):
        words = shlex.split(entry["command"])
        command = [
            word
            for before, word in zip(["", *words], words, strict=False)
            if before not in _OWN_FILES and word not in _OWN_FILES + _DEPENDENCY_FLAGS
        ]
        if entry["output"].endswith(".o"):
            plan.steps.append(Step(command, folder / entry["file"], folder / entry["output"]))
        elif words:
            first = command.index(entry["file"])
            plan.linker, plan.library = command[:first], folder / entry["output"]
            plan.link_flags = [word for word in command[first:] if "/" in word or not word.endswith(".o")]
    return plan


def run(command: Sequence[str], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise StepFailed(done.stdout + done.stderr)
    return done.stdout


def symbols(objects: Iterable[Path], which: str, folder: Path) -> dict[str, str]:
    """Each of the `undefined` or `defined` symbols, and how C++ spells it."""
    command = ["nm", f"--{which}-only", "--extern-only", "--no-sort", "--format=just-symbols", *map(str, objects)]
    mangled, spelt = run(command, folder), run([*command, "--demangle"], folder)
    return dict(zip(mangled.splitlines(), spelt.splitlines(), strict=True))
