"""Makes an extension's PTX name the lines that the user wrote."""

import difflib
import inspect
import linecache
import re
from pathlib import Path

from warpvet.worker.source_lines import is_library

_FILE = re.compile(r'(?m)^\s*\.file\s+(\d+)\s+"([^"]*)"')
_LOCATION = re.compile(r"(?m)^\s*\.loc\s+(\d+ (\d+) \d+)(?:.*inlined_at (\d+ \d+ \d+))?.*$")
_LIBRARY_HEADER = re.compile(r"^/usr/(include|lib)/|-packages/|/bin/\.\./|/cuda[^/]*/(targets|include)/")


def calling_file() -> str:
    frame = inspect.currentframe()
    while frame is not None and is_library(frame):
        frame = frame.f_back
    return frame.f_code.co_filename if frame else ""


class Lines:
    def __init__(self) -> None:
        # The file that load_inline writes for nvcc, and the Python file that called it.
        self._callers: dict[str, str] = {}

    def note_caller(self, folder: Path, caller: str) -> None:
        self._callers[str(folder / "cuda.cu")] = caller

    def point_at_users_code(self, ptx: str) -> str:
        """A line inside CUDA's headers becomes the line that called it. One in a string becomes the Python file's."""
        own = {int(number): path for number, path in _FILE.findall(ptx) if not _LIBRARY_HEADER.search(path)}
        moved = {
            number: _match_lines(path, self._callers[path]) for number, path in own.items() if path in self._callers
        }
        new_number = max((int(number) for number, _ in _FILE.findall(ptx)), default=0)
        resolved: dict[str, str] = {}

        def rewrite(found: re.Match[str]) -> str:
            file, line = int(found[1].split()[0]), int(found[2])
            if line in moved.get(file, {}):
                resolved[found[1]] = f".loc {new_number + file} {moved[file][line]} 0"
            else:
                resolved[found[1]] = f".loc {file} {line} 0" if file in own and line else resolved.get(found[3], "")
            return resolved[found[1]]

        added = "".join(f'\n.file {new_number + number} "{self._callers[own[number]]}"' for number in moved)
        return _LOCATION.sub(rewrite, ptx) + added + "\n"


def _match_lines(generated: str, python: str) -> dict[int, int]:
    """An f-string doubles its braces and fills in some lines, which are placed by their neighbours."""
    sides = [
        [re.sub(r"[\s{}\\]", "", line) or line.strip()[:1] for line in linecache.getlines(path)]
        for path in (generated, python)
    ]
    matches: dict[int, int] = {}
    for change, start, end, other_start, other_end in difflib.SequenceMatcher(
        None, sides[0], sides[1], False
    ).get_opcodes():
        if change == "equal" or end - start == other_end - other_start:
            matches |= {start + step + 1: other_start + step + 1 for step in range(end - start)}
        else:
            # A string's first and last lines share theirs with Python.
            for line in range(start, end):
                holders = [at for at, text in enumerate(sides[1]) if len(sides[0][line]) > 8 and sides[0][line] in text]
                matches |= {line + 1: holders[0] + 1} if len(holders) == 1 else {}
    return matches
