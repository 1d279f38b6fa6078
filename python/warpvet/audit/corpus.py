"""Opens a corpus of any format."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from warpvet._native import UsageError
from warpvet.audit.json_lines import read_json_lines
from warpvet.audit.rows import Row
from warpvet.audit.run_folder import read_run_folder


def read_corpus(path: Path, problems: Path | None, warn: Callable[[str], None]) -> Iterator[Row]:
    """Rows with ids that differ. What is no corpus is refused at once, before any database is made."""
    rows = _with_own_ids(_read(path, problems, warn))
    first = next(rows, None)
    if first is None:
        raise UsageError(f"{path} is empty: it holds no rows")
    return itertools.chain([first], rows)


def _read(path: Path, problems: Path | None, warn: Callable[[str], None]) -> Iterator[Row]:
    try:
        if path.is_dir():
            if problems is None:
                raise UsageError(f"{path} is a run folder, so --problems must name the folder of its problems")
            yield from read_run_folder(path, problems, warn)
            return
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} must be a file or a folder, so that a rerun can read it again")
        with open(path, "rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        if problems is not None:
            raise UsageError(f"--problems is for a run folder, and {path} is a file")
        if is_parquet:
            from warpvet.audit.parquet import read_parquet

            yield from read_parquet(path)
        else:
            yield from read_json_lines(path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None


def _with_own_ids(rows: Iterator[Row]) -> Iterator[Row]:
    uses: dict[str, int] = {}
    for row in rows:
        name = row.id
        while name in uses:
            uses[row.id] += 1
            name = f"{row.id}#{uses[row.id]}"
        uses[name] = 1
        yield dataclasses.replace(row, id=name)
