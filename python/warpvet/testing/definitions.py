"""Finds the name of a callable, and the line that defines it."""

import functools
import inspect
import linecache
import os
import re
import sys
import traceback
import types
from typing import Any

from warpvet.sides import Definition

# A line of theirs would tell the user nothing.
_LIBRARIES = ("torch", "triton", "warpvet")


def name_and_definition(candidate: Any) -> tuple[str, Definition]:
    """For one that has no line of the user's, such as a built-in function, it is the line that called warpvet."""
    owner, function = _unwrap(candidate)
    code = getattr(function, "__code__", None)
    if code and _is_the_users(getattr(function, "__module__", "")) and linecache.getlines(code.co_filename):
        file, line = code.co_filename, _past_decorators(code)
    else:
        frames = traceback.walk_stack(sys._getframe())
        callers = ((one.f_code.co_filename, at) for one, at in frames if _is_the_users(one.f_globals.get("__name__")))
        file, line = next(callers, ("<unknown>", 1))
    name = str(getattr(owner, "__qualname__", type(owner).__name__))
    if name.endswith("<lambda>"):
        name = f"the lambda at {os.path.basename(file)}:{line}"
    return name, Definition(file, line, linecache.getline(file, line).strip()[:200] or None)


def _past_decorators(code: types.CodeType) -> int:
    """Python gives a function the line of its first decorator."""
    header = re.compile(rf"\s*(async )?def {re.escape(code.co_name)}\b")
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
    return code.co_firstlineno + next((index for index, line in enumerate(lines) if header.match(line)), 0)


def _unwrap(candidate: Any) -> tuple[Any, Any]:
    """What gives it its name, and the function that does its work."""
    candidate = inspect.unwrap(candidate)
    if isinstance(candidate, functools.partial):
        return _unwrap(candidate.func)
    if inspect.ismethod(candidate) and candidate.__name__ == "apply" and hasattr(candidate.__self__, "backward"):
        # It is an autograd function's.
        candidate = candidate.__self__
    if inspect.isroutine(candidate):
        return candidate, candidate
    return candidate, inspect.unwrap(getattr(candidate, "forward", None) or type(candidate).__call__)


def _is_the_users(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _LIBRARIES
