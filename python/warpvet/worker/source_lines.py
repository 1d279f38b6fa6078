"""Names the line of the user's code that a fault comes from."""

import linecache
import sys
import traceback
import types

from warpvet.protocol.messages import SourceLine
from warpvet.source import TASK_PACKAGE

KERNEL_FILE = "warpvet_kernel.py"
PROBLEM_FILE = "warpvet_problem.py"

# Inductor and Helion load what they write as modules of this package: on a GPU, and on the simulator.
GENERATED = ("torch._inductor.runtime.compile_tasks", "warpvet_generated")

_LANGUAGES = ("triton", "helion", "tilelang", "tvm", "tvm_ffi", "cutlass", GENERATED[1])
_LIBRARIES = {"warpvet_drawing", "torch", "numpy", "warpvet", "cloudpickle", *_LANGUAGES, *sys.stdlib_module_names}


def is_library(frame: types.FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES


def _is_written(frame: types.FrameType) -> bool:
    """The problem that warpvet writes from a task is no file that the user has."""
    return frame.f_code.co_filename.endswith(PROBLEM_FILE) and {"INTERFACE", "FILES"} <= frame.f_globals.keys()


def line_in(file: str, number: int) -> SourceLine:
    number = min(number, 2**30)
    if file.endswith((KERNEL_FILE, PROBLEM_FILE)) or number <= 0:
        return SourceLine(number=number)
    text = linecache.getline(file, number).strip()[:200]
    return SourceLine(number=number, file=file.rpartition(f"/{TASK_PACKAGE}/")[2], text=text)


def line_of(error: BaseException) -> SourceLine:
    """The innermost line in the kernel's own text. Failing that, the innermost that is no library's."""
    if isinstance(error, SyntaxError) and error.filename:
        return line_in(error.filename, error.lineno or 0)
    lines = [
        line_in(frame.f_code.co_filename, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if not is_library(frame) and not _is_written(frame)
    ]
    return ([line for line in lines if not line.file] or lines or [SourceLine()])[-1]
