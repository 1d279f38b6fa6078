"""Gives generated kernels the user's lines, and tells which statements Triton takes into some kernel.

One under a constant condition that is never met is in none.
"""

import ast
import inspect
import linecache
import re
from typing import Any

from triton.compiler.code_generator import CodeGenerator

from warpvet.worker.monitors.coverage import Coverage
from warpvet.worker.source_lines import GENERATED, is_library

HOOKS = "triton.compiler.code_generator:CodeGenerator.visit"
# Their own Triton functions, which a kernel calls, are no lines of the user's.
_HELPERS = ("triton.", "torch.", "helion.")
_HELION_COMMENT = re.compile(r"\s*# src\[(.+?):(\d+)(?:-\d+)?\]")

_Place = tuple[str, int]


def watch_compiled_lines(coverage: Coverage) -> None:
    visit, origins = CodeGenerator.visit, _Origins()

    def watched(generator: Any, node: Any) -> Any:
        module = str(generator.jit_fn.fn.__module__)
        # Triton makes statements of its own for default arguments, and those have no line.
        if not hasattr(node, "lineno") or module.startswith(_HELPERS) and not module.startswith(GENERATED):
            return visit(generator, node)
        file, start = generator.file_name, generator.begin_line
        if module.startswith(GENERATED):
            place = origins.of(generator.jit_fn.src).get(node.lineno)
        else:
            place = file, start + node.lineno
            origins.written.setdefault(generator.jit_fn.src, (file, start))
        if place is None:
            return visit(generator, node)
        if isinstance(node, ast.stmt):
            coverage.reach(*place)
            if isinstance(node, ast.FunctionDef):
                coverage.read_callers()
        generator.file_name, generator.begin_line = place[0], place[1] - node.lineno
        try:
            return visit(generator, node)
        finally:
            generator.file_name, generator.begin_line = file, start

    CodeGenerator.visit = watched


class _Origins:
    """For each line of a generated kernel, the user's line that it comes from."""

    def __init__(self) -> None:
        # The user's own kernels, by their text. Dynamo has Triton read one before Inductor copies it.
        self.written: dict[str, _Place] = {}
        self._known: dict[str, dict[int, _Place]] = {}

    def of(self, source: str) -> dict[int, _Place]:
        if source not in self._known:
            self._known[source] = self._copied(source) or _commented(source)
        return self._known[source]

    def _copied(self, source: str) -> dict[int, _Place]:
        """A file of Inductor's output holds each kernel in a string."""
        found = self.written.get(source)
        for path in [] if found else _callers_files():
            before, match, _ = "".join(linecache.getlines(path)).partition(source.rstrip())
            found = found or ((path, before.count("\n")) if match else None)
        return {at: (found[0], found[1] + at) for at in range(1, source.count("\n") + 2)} if found else {}


def _commented(source: str) -> dict[int, _Place]:
    """Helion puts the lines of a statement in comments above its code, and names their file without its folder."""
    paths = {path.rpartition("/")[2]: path for path in [*linecache.cache, *_callers_files()]}
    places: dict[int, _Place] = {}
    place, in_comment = None, False
    for at, line in enumerate(source.splitlines(), 1):
        match = _HELION_COMMENT.match(line)
        if match and not in_comment:
            place = (paths[match[1]], int(match[2])) if match[1] in paths else None
        in_comment = match is not None
        if place is not None:
            places[at] = place
    # A function's first line decides the file of all the others.
    return {1: next(iter(places.values()))} | places if places else {}


def _callers_files() -> list[str]:
    frame, files = inspect.currentframe(), []
    while frame := frame and frame.f_back:
        files += [] if is_library(frame) else [frame.f_code.co_filename]
    return files
