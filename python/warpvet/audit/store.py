"""What an audit writes. Each function is one transaction, so an audit that is killed leaves nothing half done."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable
from typing import Any

import warpvet
from warpvet.audit.database import transaction
from warpvet.audit.operators import operator_class
from warpvet.formats.corpora.rows import Row, storable


def store_rows(database: sqlite3.Connection, source: str, rows: Iterable[Row]) -> None:
    """Replaces the rows of `source`. Results belong to pairs of texts, so none is ever removed."""
    with transaction(database):
        database.execute("DELETE FROM rows WHERE source = ?", [source])
        earlier_names: set[str] = set()
        for row in rows:
            pair, cause = (None, storable(row.cause)) if row.cause else (_pair(database, row), None)
            # The same row under another source means that the corpus was renamed, or copied and added to.
            same = database.execute("SELECT source FROM rows WHERE id = ? AND pair = ?", [row.id, pair]).fetchall()
            if same:
                earlier_names.update(name for (name,) in same)
                database.execute("DELETE FROM rows WHERE id = ? AND pair = ?", [row.id, pair])
            database.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", [row.id, source, row.accepted, pair, cause])
        for earlier in earlier_names:
            _drop_copied_bad_rows(database, earlier, source)


def _drop_copied_bad_rows(database: sqlite3.Connection, earlier: str, source: str) -> None:
    """A bad row has no texts to tell it by, and those of two shards may have the same id and cause.

    So it counts as a copy only if every readable row of its source was one.
    """
    if not database.execute("SELECT 1 FROM rows WHERE source = ? AND pair IS NOT NULL", [earlier]).fetchone():
        query = "DELETE FROM rows WHERE source = ? AND (id, cause) IN (SELECT id, cause FROM rows WHERE source = ?)"
        database.execute(query, [earlier, source])


def _text(database: sqlite3.Connection, text: str) -> int:
    digest = hashlib.sha256(text.encode()).hexdigest()
    database.execute("INSERT OR IGNORE INTO texts (sha256, text) VALUES (?, ?)", [digest, text])
    return int(database.execute("SELECT id FROM texts WHERE sha256 = ?", [digest]).fetchone()[0])


def _pair(database: sqlite3.Connection, row: Row) -> int:
    texts = [_text(database, row.problem), _text(database, row.kernel)]
    known = database.execute("SELECT operator_class FROM pairs WHERE problem = ? LIMIT 1", texts[:1]).fetchone()
    operator = known[0] if known else operator_class(row.problem)
    database.execute("INSERT OR IGNORE INTO pairs VALUES (NULL, ?, ?, ?)", [*texts, operator])
    return int(database.execute("SELECT id FROM pairs WHERE problem = ? AND kernel = ?", texts).fetchone()[0])


def pending_pairs(database: sqlite3.Connection, source: str, inconclusive_too: bool = False) -> list[int]:
    query = """SELECT pair FROM rows LEFT JOIN results USING (pair)
               WHERE source = ? AND pair IS NOT NULL AND (verdict IS NULL OR (? AND verdict = 'inconclusive'))
               GROUP BY pair ORDER BY min(rows.rowid)"""
    return [pair for (pair,) in database.execute(query, [source, inconclusive_too])]


def store_result(database: sqlite3.Connection, pair: int, report: dict[str, Any]) -> None:
    """`report` is the JSON of `warpvet check`. What a report over many rows needs is copied into columns."""
    gates = report["gates"].items()
    # No profile may pass a kernel on a gate that time cut short, so such a gate counts as in error.
    unreached = set().union(*report["unreached"].values())
    result = [
        *(pair, report["verdict"], report["reason"], report["stock"]),
        *(report["scope"]["stated_size_run"], report["seconds"]),
        " ".join(name for name, gate in gates if gate["probes"]),
        " ".join(name for name, gate in gates if name in unreached or (gate["status"] != "skip" and gate["reason"])),
        *(warpvet.__version__, json.dumps(report, separators=(",", ":"))),
        *(report["level"], report["holds"]),
    ]
    findings = [
        [pair, number, *(one[key] for key in ("gate", "kind", "severity", "line", "source_line", "detail"))]
        + [one["values"] or one["inputs"], one["conditions"], one["level"], one["file"], one["accepted"]]
        for number, one in enumerate(report["findings"])
    ]
    with transaction(database):
        database.execute("DELETE FROM findings WHERE pair = ?", [pair])
        database.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", result)
        database.executemany("INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", findings)
