"""The data behind the page's list. Words that repeat are sent once, and named by their number."""

import collections
import itertools
from typing import Any

from warpvet.audit.reports.entries import Audit, Entry
from warpvet.audit.reports.profiles import KINDS

MOST_SOURCE_CHARACTERS = 24 << 20


def make_listing(audit: Audit, entries: list[Entry]) -> dict[str, Any]:
    words: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    readings: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    texts, shown = _choose_texts(audit, entries)
    rows = [
        (
            *(
                entry.id,
                readings[entry.reading],
                words[entry.operator_class],
                words[entry.stock],
                entry.accepted,
            ),
            *(int(entry.is_disputed), words[entry.reason], shown.get(entry.pair, 0)),
            [words[field] for finding in audit.evidence[entry.pair] for field in finding],
        )
        for entry in entries
    ]
    outcomes = [
        {
            "faults": [words[*fault[:3], fault.level] for fault in reading.own.faults],
            "holds": reading.held,
            "profiles": {
                profile: words[outcome.verdict, *sorted({fault.gate for fault in outcome.failures})]
                for profile, outcome in reading.by_profile.items()
            },
        }
        for reading in readings
    ]
    return {
        "rows": rows,
        "words": list(words),
        "readings": outcomes,
        "kinds": {name: (kind["headline"], kind["help"]) for name, kind in KINDS.items()},
        "texts": texts,
    }


def _choose_texts(audit: Audit, entries: list[Entry]) -> tuple[dict[int, str], dict[int | None, Any]]:
    """As many sources as a browser opens with ease, disputed kernels first; and the two of each pair that has them."""
    texts: dict[int, str] = {}
    shown: dict[int | None, Any] = {}
    room = MOST_SOURCE_CHARACTERS
    for entry in sorted(entries, key=lambda entry: not entry.is_disputed):
        if room <= 0:
            break
        if entry.pair is None or entry.pair in shown:
            continue
        query = "SELECT problem, kernel FROM pairs WHERE id = ?"
        shown[entry.pair] = audit.database.execute(query, [entry.pair]).fetchone()
        for number in (number for number in shown[entry.pair] if number not in texts):
            (texts[number],) = audit.database.execute("SELECT text FROM texts WHERE id = ?", [number]).fetchone()
            room -= len(texts[number])
    return texts, shown
