"""Keeps which lines of the kernel and of its host code have been reached, and tells the judge what is new."""

import ast
import dataclasses
import functools
import inspect
import linecache
import types
from collections.abc import Callable, Iterator

from warpvet.protocol.messages import Aspect, LineFact, Observations, Threshold
from warpvet.sim.results import LineUse
from warpvet.worker.monitors.host_lines import watch_lines
from warpvet.worker.monitors.thresholds import Thresholds
from warpvet.worker.source_lines import is_library, line_in

# These do nothing that a probe could judge.
_IDLE = ast.Raise, ast.Pass, ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom, ast.Assert, ast.FunctionDef


@dataclasses.dataclass
class _File:
    # For each line, the innermost function and statement that it is part of.
    functions: dict[int, ast.FunctionDef]
    statements: dict[int, ast.stmt]
    thresholds: Thresholds


class Coverage:
    def __init__(self) -> None:
        self._facts: dict[tuple[str, int, Aspect], tuple[bool, bool]] = {}
        self._entered: set[ast.FunctionDef] = set()
        self._read: set[ast.AST] = set()
        self._files: dict[str, _File] = {}
        self._new = Observations()
        # Any code may take Python's hook away.
        self.watch_again: Callable[[], None] = lambda: None

    def report(self, seen: Observations) -> None:
        seen.lines, seen.thresholds = self._new.lines, self._new.thresholds
        self._new = Observations()

    def watch_file(self, code: types.CodeType, source: str) -> None:
        """The kernel's own file. Its host code is watched, and a kernel in it that is never launched is unreached."""
        path = code.co_filename
        # The file has run by now, so what is on the disk may no longer be its source.
        file = self._files[path] = self._files.get(path) or _parse(source)
        self._add_thresholds(path, file.thresholds.in_cuda_sources())
        for function in dict.fromkeys(file.functions.values()):
            if file.thresholds.is_kernel(function):
                self._list_statements(path, function)
            elif function.name == "forward":
                # It is sure to run, so its constants need not wait for a line to be seen.
                self._read_thresholds(path, function)
        self.watch_again = functools.partial(watch_lines, code, self.reach)
        self.watch_again()

    def reach(self, path: str, line: int) -> None:
        file = self._file(path)
        # To define a function is not to call it.
        if (function := file.functions.get(line)) and line >= function.body[0].lineno:
            self._list_statements(path, function)
            self._read_thresholds(path, function)
        statement = file.statements.get(line)
        if statement is not None and (path, statement.lineno, "statement") in self._facts:
            self._note(path, statement.lineno, "statement", True)

    def reach_outermost(self, code: types.CodeType) -> None:
        """The statements of this function that are inside no other."""
        for function in self._file(code.co_filename).functions.values():
            if min([function.lineno, *(one.lineno for one in function.decorator_list)]) == code.co_firstlineno:
                for statement in function.body:
                    self.reach(code.co_filename, statement.lineno)
                return

    def read_callers(self) -> None:
        """Takes the thresholds of the host code that is making a launch, in whichever file it is."""
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            path = frame.f_code.co_filename
            if not is_library(frame) and (function := self._file(path).functions.get(frame.f_lineno)):
                self._read_thresholds(path, function)

    def add_simulated(self, uses: list[LineUse], is_generated: bool) -> None:
        for use in uses:
            statement = self._file(use.file).statements.get(use.line) if is_generated else None
            if is_generated and (statement is None or (use.file, statement.lineno, "statement") not in self._facts):
                continue
            line = statement.lineno if statement else use.line
            self._note(use.file, line, "instructions", use.ran)
            if use.masks is not None:
                self._note(use.file, line, "mask", bool(use.masks & 1), bool(use.masks & 2))
            # A compiler adds branches of its own, round loops and inside library functions.
            if use.branches is not None and (not is_generated or isinstance(statement, ast.If)):
                self._note(use.file, line, "branch", bool(use.branches & 1), bool(use.branches & 2))

    def _file(self, path: str) -> _File:
        if path not in self._files:
            self._files[path] = _parse("".join(linecache.getlines(path)))
        return self._files[path]

    def _list_statements(self, path: str, function: ast.FunctionDef) -> None:
        if function not in self._entered:
            self._entered.add(function)
            for statement in _statements_of(function):
                self._note(path, statement.lineno, "statement", False)

    def _read_thresholds(self, path: str, function: ast.FunctionDef) -> None:
        if function not in self._read:
            self._read.add(function)
            self._add_thresholds(path, self._file(path).thresholds.in_function(function))

    def _add_thresholds(self, path: str, thresholds: list[Threshold]) -> None:
        self._new.thresholds += [dataclasses.replace(one, file=line_in(path, 1).file) for one in thresholds]

    def _note(self, path: str, line: int, aspect: Aspect, taken: bool, not_taken: bool = False) -> None:
        known = self._facts.get((path, line, aspect))
        now = (taken or known[0], not_taken or known[1]) if known else (taken, not_taken)
        if now != known:
            self._facts[path, line, aspect] = now
            self._new.lines.append(LineFact(line=line_in(path, line), aspect=aspect, taken=now[0], not_taken=now[1]))


def _parse(source: str) -> _File:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        tree = ast.Module([], [])
    file = _File({}, {}, Thresholds(tree))
    # Outer nodes come first, so the innermost are left.
    for node in ast.walk(tree):
        for line in range(node.lineno, (node.end_lineno or 0) + 1) if isinstance(node, ast.stmt) else ():
            assert isinstance(node, ast.stmt)
            if not isinstance(node, ast.FunctionDef) and not _starts_on(file.statements.get(line), line):
                file.statements[line] = node
            if isinstance(node, ast.FunctionDef):
                file.functions[line] = node
    return file


def _starts_on(statement: ast.stmt | None, line: int) -> bool:
    return statement is not None and statement.lineno == line


def _statements_of(node: ast.AST) -> Iterator[ast.stmt]:
    """Without handlers of exceptions, and without what only leads to one being raised."""
    for field in ("body", "orelse", "finalbody"):
        block = getattr(node, field, [])
        for statement in [] if block and isinstance(block[-1], ast.Raise) else block:
            is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
            if not isinstance(statement, _IDLE) and not is_text:
                yield from [] if isinstance(statement, ast.Try) else [statement]
                yield from _statements_of(statement)
