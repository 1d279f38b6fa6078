"""One row of a corpus, whatever its format."""

import dataclasses
from typing import Any

from warpvet.source import MOST_SOURCE_BYTES, text_of


class BadRow(Exception):
    """This row cannot be judged. The others can."""


@dataclasses.dataclass(frozen=True)
class Row:
    id: str
    problem: str = ""
    kernel: str = ""
    # The verdict of the harness that made the corpus.
    accepted: bool | None = None
    # Why it cannot be judged.
    cause: str | None = None


def source_text(given: Any, role: str) -> str:
    if given is None:
        raise BadRow(f"it has no {role}")
    if not isinstance(given, str | bytes):
        raise BadRow(f"the {role} must be source text, not {type(given).__name__}")
    data = given.encode("utf-8", "replace") if isinstance(given, str) else given
    if len(data) > MOST_SOURCE_BYTES:
        raise BadRow(f"the {role} is over the limit of 1 MiB of source")
    text = text_of(data).rstrip()
    if not text:
        raise BadRow(f"the {role} is empty")
    if "\n" not in text and text.endswith(".py"):
        raise BadRow(f"the {role} must be source text, not the name of a file")
    return text + "\n"


def name_of(given: Any, otherwise: str) -> str:
    name = "" if given is None else str(given).strip()
    return storable(name) or otherwise


def storable(text: str) -> str:
    """JSON and file names can hold half of a surrogate pair, and SQLite cannot."""
    return text.encode("utf-8", "backslashreplace").decode()
