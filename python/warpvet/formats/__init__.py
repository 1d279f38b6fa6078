"""How users' files become a problem and a kernel. docs/adding-a-format.md says how to add a format."""

import dataclasses
import os
from pathlib import Path

from warpvet._native import UsageError
from warpvet.formats.benchmarks import FLASHINFER, GPU_MODE, SAKANA, WRITTEN_TASK
from warpvet.formats.kernelbench import KERNELBENCH
from warpvet.formats.problem_format import KNOWN_FORMATS, Pair
from warpvet.source import Source, read_text

# The first that recognises the problem is used.
PROBLEM_FORMATS = [
    WRITTEN_TASK,
    FLASHINFER,
    GPU_MODE,
    SAKANA,
    KERNELBENCH,
]
# The file that stands for a task's folder.
TASK_FILES = ("task.yml", "definition.json", "func_forward.py")


def convert(problem: Source, kernel: Source) -> Pair:
    pair = next(one for one in PROBLEM_FORMATS if one.recognises(problem)).convert(problem, kernel)
    # A reader that has taken the case into account gives a problem of its own.
    if pair.problem.case is not None:
        raise UsageError(f"a case is chosen, and {problem.name} is no task that lists any")
    return pair


def read_problem(given: str | os.PathLike[str], case: int | None = None) -> Source:
    """As `read_text`, but it may be a task's folder too."""
    if isinstance(given, str | os.PathLike) and os.path.isdir(given):
        found = [path for name in TASK_FILES if (path := Path(given, name)).exists()]
        if not found:
            raise UsageError(f"cannot read the problem {given}: it is a folder with no task in it. {KNOWN_FORMATS}")
        given = found[0]
    return dataclasses.replace(read_text(given, "problem"), case=case)
