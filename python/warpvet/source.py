"""Turns a user's file or text into a `Source`."""

import dataclasses
import math
import os
import re
from pathlib import Path

import charset_normalizer

from warpvet._native import UsageError
from warpvet.extraction import extract_code

__all__ = [
    "MOST_SOURCE_BYTES",
    "SOLUTION_PACKAGE",
    "TASK_PACKAGE",
    "Source",
    "extract_code",
    "is_too_long",
    "read_text",
    "text_of",
]

MOST_SOURCE_BYTES = 1 << 20
# The folder in which a worker finds the files of a solution that has several.
SOLUTION_PACKAGE = "warpvet_solution"
# And the one that has a task's own modules.
TASK_PACKAGE = "warpvet_task"
# In order of preference. Source is nearly all ASCII, which is too little evidence to choose among more code pages.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


@dataclasses.dataclass(frozen=True)
class Source:
    name: str
    text: str
    # Where its own imports are looked for. The code may read this folder, so only a file that the user named has one.
    folder: str | None = None
    # For a task that lists several cases, the one that the user chose, counted from 1.
    case: int | None = None
    # For a task's solution, how many lines are the user's. The rest make a model of it.
    own_lines: int | None = None


def read_text(given: str | os.PathLike[str], role: str) -> Source:
    """`given` is a path, or the text itself if it is a string that is empty or has more than one line."""
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"the {role} must be a path or source text, not {type(given).__name__}")
    content: str | bytes
    if isinstance(given, str) and ("\n" in given or "\r" in given or not given):
        name, label, content, folder = f"<{role}>", f"the {role}", given, None
    else:
        try:
            with open(given, "rb") as file:
                content = file.read(MOST_SOURCE_BYTES + 1)
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read the {role} {given}: {getattr(error, 'strerror', None) or error}") from None
        name = label = os.fspath(given)
        folder = str(Path(given).absolute().parent)
    if is_too_long(content):
        raise UsageError(f"{label} is over the limit of 1 MiB of source")
    return Source(name, text_of(content), folder)


def is_too_long(content: str | bytes) -> bool:
    return len(content.encode("utf-8", "replace") if isinstance(content, str) else content) > MOST_SOURCE_BYTES


def text_of(content: str | bytes) -> str:
    """Text with Unix line ends, and with no byte-order mark or half of a surrogate pair."""
    if isinstance(content, bytes):
        readings = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
        content = str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))
    return re.sub(r"\r\n?", "\n", content.encode("utf-8", "replace").decode("utf-8-sig"))
