"""Opens an audit's database. A change to the tables needs a new VERSION, and a way to read every earlier one."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from warpvet._native import UsageError

VERSION = 2
_APPLICATION = int.from_bytes(b"wvet")
# A report holds its lock for seconds, and reading a large corpus for minutes.
_LOCK_SECONDS = 600

_TABLES = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE texts (id INTEGER PRIMARY KEY, sha256 TEXT NOT NULL UNIQUE, text TEXT NOT NULL);
CREATE TABLE pairs (
    id INTEGER PRIMARY KEY,
    problem INTEGER NOT NULL REFERENCES texts,
    kernel INTEGER NOT NULL REFERENCES texts,
    operator_class TEXT NOT NULL,
    UNIQUE (problem, kernel));
CREATE TABLE rows (
    id TEXT NOT NULL,
    source TEXT NOT NULL,
    accepted INTEGER,
    pair INTEGER REFERENCES pairs,
    cause TEXT,
    PRIMARY KEY (id, source),
    CHECK ((pair IS NULL) != (cause IS NULL)));
CREATE TABLE results (
    pair INTEGER PRIMARY KEY REFERENCES pairs,
    verdict TEXT NOT NULL,
    reason TEXT,
    stock TEXT NOT NULL,
    stated_size_run INTEGER NOT NULL,
    seconds REAL NOT NULL,
    gates_applied TEXT NOT NULL,
    gates_in_error TEXT NOT NULL,
    warpvet TEXT NOT NULL,
    report TEXT NOT NULL,
    level_asked TEXT,
    holds TEXT);
CREATE TABLE findings (
    pair INTEGER NOT NULL REFERENCES results,
    number INTEGER NOT NULL,
    gate TEXT NOT NULL,
    kind TEXT NOT NULL,
    severity TEXT NOT NULL,
    line INTEGER,
    source_line TEXT,
    detail TEXT NOT NULL,
    input TEXT,
    conditions TEXT,
    level TEXT,
    file TEXT,
    accepted_because TEXT,
    PRIMARY KEY (pair, number)) WITHOUT ROWID
"""
# Version 1 lacks these columns. They are null in the rows that it stored.
_NEWER_COLUMNS = {"results": ("level_asked", "holds"), "findings": ("level", "file", "accepted_because")}


@contextlib.contextmanager
def open_database(path: Path, create: bool = False) -> Iterator[sqlite3.Connection]:
    """A new one stays empty until `create_tables`. Even a reader may write, to undo what a killed audit had begun."""
    if not create and not path.is_file():
        raise UsageError(f"cannot open the database {path}: there is no such file")
    with contextlib.ExitStack() as stack:
        try:
            address = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
            database = sqlite3.connect(address, _LOCK_SECONDS, isolation_level=None, uri=True)
            stack.callback(database.close)
            _check_version(database, path, create)
        except sqlite3.Error as error:
            raise UsageError(f"cannot open the database {path}: {error}") from None
        try:
            yield database
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT"):
                raise UsageError(f"the database {path} is damaged: {error}") from None
            raise


def _check_version(database: sqlite3.Connection, path: Path, create: bool) -> None:
    if is_blank(database):
        if not create:
            raise UsageError(f"{path} holds no audit yet")
        return
    application, version = (
        database.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version")
    )
    if application != _APPLICATION:
        raise UsageError(f"{path} is not a database of warpvet's")
    if not 1 <= version <= VERSION:
        raise UsageError(f"{path} has schema version {version}, and this warpvet reads versions 1 to {VERSION}")


def selecting(database: sqlite3.Connection, columns: Iterable[str]) -> str:
    """The list for a SELECT. A report does not upgrade a database, so a column that it lacks is read as null."""
    lacking = [name for names in _NEWER_COLUMNS.values() for name in names] if _is_version_1(database) else []
    return ", ".join("NULL" if name in lacking else name for name in columns)


def upgrade(database: sqlite3.Connection) -> None:
    with transaction(database):
        if _is_version_1(database):
            for table, names in _NEWER_COLUMNS.items():
                for name in names:
                    database.execute(f"ALTER TABLE {table} ADD COLUMN {name} TEXT")
            database.execute(f"PRAGMA user_version = {VERSION}")


def _is_version_1(database: sqlite3.Connection) -> bool:
    return bool(database.execute("PRAGMA user_version").fetchone()[0] == 1)


def is_blank(database: sqlite3.Connection) -> bool:
    return database.execute("SELECT 1 FROM sqlite_master").fetchone() is None


@contextlib.contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def create_tables(database: sqlite3.Connection, settings: dict[str, Any]) -> None:
    with transaction(database):
        if not is_blank(database):
            return
        for statement in _TABLES.split(";"):
            database.execute(statement)
        database.execute(f"PRAGMA application_id = {_APPLICATION}")
        database.execute(f"PRAGMA user_version = {VERSION}")
        database.executemany("INSERT INTO settings VALUES (?, ?)", [(k, json.dumps(v)) for k, v in settings.items()])


def read_settings(database: sqlite3.Connection) -> dict[str, Any]:
    if is_blank(database):
        return {}
    return {name: json.loads(value) for name, value in database.execute("SELECT name, value FROM settings")}


def read_texts(database: sqlite3.Connection, pair: int) -> tuple[str, str]:
    """Its problem and its kernel."""
    query = """SELECT (SELECT text FROM texts WHERE id = problem), (SELECT text FROM texts WHERE id = kernel)
               FROM pairs WHERE id = ?"""
    problem, kernel = database.execute(query, [pair]).fetchone()
    return problem, kernel


def read_unreached(database: sqlite3.Connection) -> dict[int, dict[str, list[str]]]:
    """For each pair that ran out of time, the gates that it did not finish at each level."""
    # Such gates count as in error, so few reports have to be parsed.
    query = "SELECT pair, json_extract(report, '$.unreached') FROM results WHERE gates_in_error != ''"
    return {pair: gates for pair, text in database.execute(query) if (gates := json.loads(text or "{}"))}
