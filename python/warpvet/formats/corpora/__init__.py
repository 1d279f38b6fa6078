"""Opens a corpus of any format: many problems with their kernels, for an audit."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from warpvet._native import UsageError
from warpvet.formats.corpora.json_rows import JSON_ROWS
from warpvet.formats.corpora.parquet import PARQUET
from warpvet.formats.corpora.rows import Corpus, Row
from warpvet.formats.corpora.run_folder import RUN_FOLDER
from warpvet.formats.corpora.task_folders import TASK_FOLDERS

# The first that recognises the path is used.
CORPUS_FORMATS = [
    TASK_FOLDERS,
    RUN_FOLDER,
    PARQUET,
    JSON_ROWS,
]


def read_corpus(path: Path, problems: Path | None, warn: Callable[[str], None]) -> Iterator[Row]:
    """Rows with ids that differ. What is no corpus is refused at once, before any database is made."""
    rows = _with_own_ids(_read(Corpus(path, problems, warn)))
    leading = []
    for row in rows:
        leading.append(row)
        if not row.is_malformed:
            return itertools.chain(leading, rows)
    if not leading:
        raise UsageError(f"{path} is empty: it holds no rows")
    raise UsageError(f"no row of {path} can be read; {leading[0].id}: {leading[0].cause}")


def _read(corpus: Corpus) -> Iterator[Row]:
    path = corpus.path
    try:
        if path.exists() and not path.is_file() and not path.is_dir():
            raise UsageError(f"{path} must be a file or a folder, so that a rerun can read it again")
        chosen = next(one for one in CORPUS_FORMATS if one.recognises(path))
        if corpus.problems is not None and not chosen.takes_problems:
            raise UsageError(f"--problems is for a run folder, and {path} is a file")
        yield from chosen.read(corpus)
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
