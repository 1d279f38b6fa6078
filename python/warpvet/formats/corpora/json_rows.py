"""A corpus as JSON lines or one JSON array, gzipped or not. A row has problem, kernel, and perhaps id and accepted."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from warpvet._native import UsageError
from warpvet.formats.corpora.rows import BadRow, Corpus, CorpusFormat, Row, first_bytes, name_of, source_text
from warpvet.source import MOST_SOURCE_BYTES, text_of

_MOST_LINE = 16 * MOST_SOURCE_BYTES
# An array is parsed whole, where lines are parsed one at a time.
_MOST_ARRAY = 1 << 30
_MOST_LEADING_FAULTS = 1000
_ARRAY_START = re.compile(r"\s*\[\s*[{\]]")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile)
_FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False, "none": None, "": None}


def _read(corpus: Corpus) -> Iterator[Row]:
    try:
        with _open(corpus.path) as file:
            is_array = _ARRAY_START.match(file.read(4096))
            file.seek(0)
            yield from _read_array(file, corpus.path) if is_array else _read_lines(file, corpus.path)
    except _DAMAGE as error:
        raise UsageError(f"{corpus.path} is a damaged gzip file: {error}") from None


def _open(path: Path) -> TextIO:
    opener: Any = gzip.open if first_bytes(path, 2) == b"\x1f\x8b" else open
    with opener(path, "rb") as start:
        head = start.read(4)
    # A file that begins with a zero byte has a damaged first line far more often than it is big-endian.
    encoding = "utf-8" if head.startswith(b"\0") else json.detect_encoding(head)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    file: TextIO = opener(path, "rt", encoding=encoding, errors=errors)
    return file


def _read_array(file: TextIO, path: Path) -> Iterator[Row]:
    text = file.read(_MOST_ARRAY + 1)
    if len(text) > _MOST_ARRAY:
        raise UsageError(f"{path} is over the limit of 1 GiB for a JSON array; JSON lines have no limit")
    try:
        items = _parse(text)
    except BadRow as error:
        raise UsageError(f"cannot read {path} as a JSON array: {error}") from None
    for number, item in enumerate(items, start=1):
        yield _row(item, f"row {number}")


def _read_lines(file: TextIO, path: Path) -> Iterator[Row]:
    # Lines that are not JSON are held back until one shows that this is a corpus at all.
    held: list[Row] = []
    is_json = False
    for number, line in enumerate(_lines(file), start=1):
        place = f"line {number}"
        try:
            if line is None:
                raise BadRow("it is over the limit of 16 MiB")
            if not line.strip():
                continue
            fields = _parse(line)
            is_json = is_json or isinstance(fields, dict)
            held.append(_row(fields, place))
        except BadRow as error:
            held.append(error.as_row(place))
        if is_json:
            yield from held
            held.clear()
        elif len(held) == _MOST_LEADING_FAULTS:
            break
    if held:
        raise UsageError(
            f"{path} is not parquet, a JSON array or one JSON object a line, with the keys problem and kernel; "
            f"{held[0].id}: {held[0].cause}"
        )


def _lines(file: TextIO) -> Iterator[str | None]:
    """None stands for a line that is too long."""
    while line := file.readline(_MOST_LINE + 1):
        if len(line) <= _MOST_LINE:
            yield line
            continue
        while line and not line.endswith("\n"):
            line = file.readline(_MOST_LINE)
        yield None


def _parse(text: str) -> Any:
    try:
        # Each line is decoded by itself, so that one in a legacy encoding spoils no other.
        if _UNDECODED_BYTE.search(text):
            text = text_of(text.encode("utf-8", "surrogateescape"))
        # Files that were joined with cat each bring their byte-order mark.
        return json.loads(text.rstrip().removeprefix("\ufeff"), strict=False)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        raise BadRow(f"it is not JSON: {error.msg.removesuffix(' at')} at {line}column {error.colno}") from None
    except (ValueError, RecursionError):
        raise BadRow("it is nested too deeply, or holds too long a number") from None


def _row(fields: Any, place: str) -> Row:
    if not isinstance(fields, dict):
        return BadRow(f"it must be a JSON object, not {type(fields).__name__}").as_row(place)
    name, flag = name_of(fields.get("id"), place), str(fields.get("accepted")).strip().lower()
    try:
        if missing := [role for role in ("problem", "kernel") if role not in fields]:
            found = ", ".join(fields) or "none"
            raise BadRow(f"it has no {' or '.join(missing)}; expected the keys problem and kernel, found {found:.300}")
        if flag not in _FLAGS:
            raise BadRow(f"accepted must be true, false or null, not {fields['accepted']!r:.40}")
        problem, kernel = (source_text(fields[role], role) for role in ("problem", "kernel"))
    except BadRow as error:
        return error.as_row(name, _FLAGS.get(flag), place)
    return Row(name, problem, kernel, _FLAGS[flag])


# It takes any file, so that it can say what is wrong with one of no format.
JSON_ROWS = CorpusFormat(recognises=lambda path: True, read=_read)
