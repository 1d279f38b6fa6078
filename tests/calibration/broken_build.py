"""Builds a copy of the native module that holds every break. The variable BREAK chooses one by its number."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from breaks import BREAKS

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"
SWITCH = """#include <cstdlib>
static int chosen_break() {
  static const int number = std::atoi(std::getenv("BREAK"));
  return number;
}
"""


def with_breaks(file):
    text = original = (ROOT / "src" / "sim" / file).read_text()
    for number, (name, one) in enumerate(BREAKS.items()):
        if one.file == file:
            assert original.count(one.right) == 1, f"{name}: {one.right} must stand once in {file}"
            kind = "Cell" * one.right.startswith("{")
            text = text.replace(one.right, f"(chosen_break() == {number} ? ({kind}{one.wrong}) : ({kind}{one.right}))")
    return SWITCH + text


def compile_broken(file, folder):
    units = json.loads((BUILD / "compile_commands.json").read_text())
    command = shlex.split(next(unit["command"] for unit in units if unit["file"].endswith(f"/src/sim/{file}")))
    source = folder / Path(file).name
    source.write_text(with_breaks(file))
    subprocess.run([*command[: command.index("-o")], "-O1", "-w", "-c", source, "-o", f"{source}.o"], check=True)
    return f"{source}.o"


def build(folder):
    """The objects come before the archives, so the linker takes them in place of the right ones."""
    objects = [compile_broken(file, folder) for file in {one.file for one in BREAKS.values()}]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    steps = subprocess.check_output(["ninja", "-t", "commands", "_native"], cwd=BUILD, env={"PATH": path}, text=True)
    link = next(part for part in map(shlex.split, steps.splitlines()[-1].split(" && ")) if "-shared" in part)
    module, output = folder / "_native.so", link.index("-o")
    subprocess.run([*link[:output], "-o", module, *objects, *link[output + 2 :]], cwd=BUILD, check=True)
    return module
