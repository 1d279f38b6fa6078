"""One row of a corpus, whatever its format, and what a corpus format must provide."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from warpvet.source import is_too_long, text_of


@dataclasses.dataclass(frozen=True)
class Row:
    id: str
    problem: str = ""
    kernel: str = ""
    # The verdict of the harness that made the corpus.
    accepted: bool | None = None
    # Why it cannot be judged.
    cause: str | None = None
    # Whether it lacks the format's shape. A model's empty answer has the shape, though it cannot be judged either.
    is_malformed: bool = dataclasses.field(default=False, compare=False)


@dataclasses.dataclass(frozen=True)
class Corpus:
    path: Path
    # The folder that --problems names.
    problems: Path | None
    warn: Callable[[str], None]


@dataclasses.dataclass(frozen=True)
class CorpusFormat:
    recognises: Callable[[Path], bool]
    # A bad row is yielded with its cause. UsageError is for a corpus that cannot be read at all.
    read: Callable[[Corpus], Iterator[Row]]
    takes_problems: bool = False


class BadRow(Exception):
    """This row cannot be judged. The others can."""

    def as_row(self, name: str, accepted: bool | None = None, place: str = "") -> Row:
        cause = f"{place}: {self}" if place not in ("", name) else str(self)
        return Row(name, accepted=accepted, cause=cause, is_malformed=not isinstance(self, BadText))


class BadText(BadRow):
    """A text stands where the format has it, but is empty or too long."""


def source_text(given: Any, role: str) -> str:
    if given is None:
        raise BadRow(f"it has no {role}")
    if not isinstance(given, str | bytes):
        raise BadRow(f"the {role} must be source text, not {type(given).__name__}")
    if is_too_long(given):
        raise BadText(f"the {role} is over the limit of 1 MiB of source")
    text = text_of(given).rstrip()
    if not text:
        raise BadText(f"the {role} is empty")
    if "\n" not in text and text.endswith(".py"):
        raise BadRow(f"the {role} must be source text, not the name of a file")
    return text + "\n"


def name_of(given: Any, otherwise: str) -> str:
    name = "" if given is None else str(given).strip()
    return storable(name) or otherwise


def storable(text: str) -> str:
    """JSON and file names can hold half of a surrogate pair, and SQLite cannot."""
    return text.encode("utf-8", "backslashreplace").decode()


def first_bytes(path: Path, count: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(count)
