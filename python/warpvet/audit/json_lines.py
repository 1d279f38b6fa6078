"""A corpus as JSON lines: id, problem, kernel and perhaps accepted."""

import codecs
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from warpvet._native import UsageError
from warpvet.audit.rows import BadRow, Row, name_of, source_text
from warpvet.source import MOST_SOURCE_BYTES, text_of

_MOST_LINE = 16 * MOST_SOURCE_BYTES
_MOST_LEADING_FAULTS = 1000
_FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False, "none": None, "": None}


def read_json_lines(path: Path) -> Iterator[Row]:
    # Held back until a line shows that this is a corpus at all.
    faults: list[Row] = []
    is_corpus = False
    for number, line in enumerate(_lines(path), start=1):
        if line is not None and not line.strip():
            continue
        try:
            row = _row(_parse(line), f"line {number}")
            is_corpus = True
        except BadRow as error:
            row = Row(f"line {number}", cause=str(error))
        faults.append(row)
        if is_corpus:
            yield from faults
            faults.clear()
        elif len(faults) == _MOST_LEADING_FAULTS:
            break
    if faults:
        raise UsageError(f"{path} is neither parquet nor one JSON object a line; {faults[0].id}: {faults[0].cause}")


def _lines(path: Path) -> Iterator[str | None]:
    """None stands for a line that is too long."""
    with open(path, "rb") as start:
        wide = start.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    # Latin-1 keeps the bytes, so that each line is decoded by itself and one bad byte spoils no other.
    with open(path, encoding="utf-16" if wide else "latin-1", errors="replace") as file:
        while line := file.readline(_MOST_LINE + 1):
            if len(line) <= _MOST_LINE:
                yield line if wide else text_of(line.encode("latin-1"))
                continue
            while line and not line.endswith("\n"):
                line = file.readline(_MOST_LINE)
            yield None


def _parse(line: str | None) -> dict[str, Any]:
    if line is None:
        raise BadRow("it is over the limit of 16 MiB")
    try:
        fields = json.loads(line.rstrip(), strict=False)
    except json.JSONDecodeError as error:
        raise BadRow(f"it is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}") from None
    except (ValueError, RecursionError):
        raise BadRow("it is nested too deeply, or holds too long a number") from None
    if not isinstance(fields, dict):
        raise BadRow(f"it must be a JSON object, not {type(fields).__name__}")
    return fields


def _row(fields: dict[str, Any], place: str) -> Row:
    name, flag = name_of(fields.get("id"), place), str(fields.get("accepted")).strip().lower()
    try:
        if flag not in _FLAGS:
            raise BadRow(f"accepted must be true, false or null, not {fields['accepted']!r:.40}")
        problem, kernel = (source_text(fields.get(role), role) for role in ("problem", "kernel"))
    except BadRow as error:
        return Row(name, accepted=_FLAGS.get(flag), cause=f"{place}: {error}")
    return Row(name, problem, kernel, _FLAGS[flag])
