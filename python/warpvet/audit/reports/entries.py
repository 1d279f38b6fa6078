"""The rows of an audit's database, as its reports need them."""

import collections
import dataclasses
import functools
import json
import sqlite3
from typing import Any, NamedTuple

from warpvet.audit.database import read_settings, read_unreached, selecting
from warpvet.audit.reports.profiles import Fault, Outcome, make_fault, profiles_of, under
from warpvet.report import Finding, Report


class Reading:
    """One outcome under each profile, with the audit's own first. Equal ones are one object."""

    def __init__(self, outcome: Outcome, settings: dict[str, Any], level: str | None, holds: str | None) -> None:
        self.own = outcome
        # Under the audit's own profile. The level that was asked is None if the result was stored with no levels.
        self.level, self.holds = level, holds
        self.by_profile = {profile: under(profile, outcome, settings) for profile in profiles_of(settings)}
        # For a table, where a kernel that holds no level must not look like one that was not held to any.
        self.held = holds or ("none" if level and outcome.verdict != "inconclusive" else None)


class Entry(NamedTuple):
    id: str
    source: str
    # The verdict of the harness that made the corpus.
    accepted: bool | None
    # None if the row could not be read.
    pair: int | None
    operator_class: str | None
    reading: Reading
    reason: str | None
    stock: str | None
    stated_size_run: bool | None
    seconds: float | None

    @property
    def counts_as_accepted(self) -> bool:
        return self.stock != "fail" if self.accepted is None else self.accepted

    @property
    def is_disputed(self) -> bool:
        verdict = self.reading.own.verdict
        return (verdict == "fail" and self.counts_as_accepted) or (verdict == "pass" and self.stock == "fail")


class Evidence(NamedTuple):
    """The words of one finding."""

    line: int | None
    source_line: str | None
    detail: str
    input: str | None
    conditions: str | None
    file: str | None
    accepted_because: str | None


@dataclasses.dataclass
class Audit:
    database: sqlite3.Connection
    settings: dict[str, Any]
    entries: list[Entry]
    # By pair, in the order of its faults. Empty unless it was asked for.
    evidence: dict[int | None, list[Evidence]]
    # By pair, for those that ran out of time.
    unreached: dict[int, dict[str, list[str]]]

    def report_of(self, entry: Entry) -> Report:
        (text,) = self.database.execute("SELECT report FROM results WHERE pair = ?", [entry.pair]).fetchone()
        stored = json.loads(text)
        stored["findings"] = [Finding(**_known_fields(Finding, finding)) for finding in stored["findings"]]
        return Report(**_known_fields(Report, stored | {"kernel": entry.id}))


def _known_fields(record: Any, stored: dict[str, Any]) -> dict[str, Any]:
    return {field.name: stored[field.name] for field in dataclasses.fields(record) if field.name in stored}


_ENTRIES = """
SELECT rows.id, source, accepted, rows.pair, operator_class, coalesce(cause, reason), stock, stated_size_run, seconds,
       CASE WHEN cause IS NULL THEN coalesce(verdict, 'pending') ELSE 'inconclusive' END, gates_applied, gates_in_error,
       {levels}
FROM rows LEFT JOIN pairs ON pairs.id = rows.pair LEFT JOIN results ON results.pair = rows.pair
ORDER BY rows.rowid
"""
_FLAGS = {None: None, 0: False, 1: True}


def read_audit(database: sqlite3.Connection, with_evidence: bool) -> Audit:
    settings = read_settings(database)
    gates = functools.cache(lambda names: frozenset((names or "").split()))

    @functools.cache
    def reading(
        verdict: str, applied: str | None, in_error: str | None, level: str | None, holds: str | None, *faults: Fault
    ) -> Reading:
        return Reading(Outcome(verdict, gates(applied), gates(in_error), faults), settings, level, holds)

    faults: dict[int | None, list[Fault]] = collections.defaultdict(list)
    evidence: dict[int | None, list[Evidence]] = collections.defaultdict(list)
    columns = "pair gate kind severity level accepted_because".split() + [*Evidence._fields] * with_evidence
    entries = []
    # One transaction, since an audit may be writing.
    database.execute("BEGIN")
    with database:
        for found in database.execute(f"SELECT {selecting(database, columns)} FROM findings ORDER BY pair, number"):
            faults[found[0]].append(make_fault(found[1], found[2], found[3], found[4], found[5] is not None))
            if with_evidence:
                evidence[found[0]].append(Evidence._make(found[6:]))
        for found in database.execute(_ENTRIES.format(levels=selecting(database, ["level_asked", "holds"]))):
            name, source, accepted, pair, operator, reason, stock, stated, seconds = found[:9]
            read = reading(*found[9:], *faults.get(pair, ()))
            entries.append(
                Entry(name, source, _FLAGS[accepted], pair, operator, read, reason, stock, _FLAGS[stated], seconds)
            )
        unreached = read_unreached(database)
    return Audit(database, settings, entries, evidence, unreached)
