"""What a problem format must provide."""

import dataclasses
from collections.abc import Callable

from warpvet.source import Source

KNOWN_FORMATS = (
    "The formats are KernelBench's Python with Model and get_inputs, GPU MODE's task.yml, a definition in JSON of "
    "FlashInfer-Bench or SOL-ExecBench, and Sakana's func_forward.py or func_backward.py"
)


@dataclasses.dataclass(frozen=True)
class Pair:
    """What the judge is given: Python with `Model` and `get_inputs`, and Python with `ModelNew`."""

    problem: Source
    kernel: Source


@dataclasses.dataclass(frozen=True)
class ProblemFormat:
    # Whether a problem's file is of this format, by its name or its text. It must not run the file.
    recognises: Callable[[Source], bool]
    # Takes the problem and the kernel as the user wrote them. It raises UsageError if either is malformed.
    convert: Callable[[Source, Source], Pair]
