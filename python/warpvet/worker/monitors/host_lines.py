"""Says when a line of a file's functions first runs."""

import contextlib
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

# One of the identities that Python leaves to other tools than debuggers and profilers.
_TOOL = 4


def watch_lines(module: types.CodeType, reach: Callable[[str, int], None]) -> None:
    """`reach` gets the file and the line. This takes the place of any earlier watch."""
    functions = set(_code_within(module))
    if sys.version_info >= (3, 12):
        monitoring = sys.monitoring

        def on_line(code: types.CodeType, line: int) -> object:
            reach(code.co_filename, line)
            return monitoring.DISABLE

        with contextlib.suppress(ValueError):
            monitoring.use_tool_id(_TOOL, "warpvet")
        monitoring.register_callback(_TOOL, monitoring.events.LINE, on_line)
        for code in _code_within(module):
            monitoring.set_local_events(_TOOL, code, monitoring.events.LINE)
    else:
        _trace(module.co_filename, functions, reach)


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For work that runs none of the file's code. The debugger's hook makes all Python about three times as slow."""
    hook = sys.gettrace()
    if getattr(hook, "__module__", None) != __name__:
        yield
        return
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(hook)


def _trace(path: str, functions: set[types.CodeType], reach: Callable[[str, int], None]) -> None:
    """Python 3.11 has only the debugger's hook, which is asked about every call in the process."""
    seen: set[int] = set()

    def on_line(frame: types.FrameType, event: str, argument: object) -> Any:
        if event == "line" and frame.f_lineno not in seen:
            seen.add(frame.f_lineno)
            reach(path, frame.f_lineno)
        return on_line

    def on_call(frame: types.FrameType, event: str, argument: object) -> Any:
        return on_line if frame.f_code.co_filename == path and frame.f_code in functions else None

    sys.settrace(on_call)
    threading.settrace(on_call)


def _code_within(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _code_within(constant)
