"""Draws disputed kernels to read, so that rare kinds of dispute are read as well as common ones."""

import collections
import hashlib
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from warpvet.audit.reports.entries import Audit, Entry


class Drawn(NamedTuple):
    entry: Entry
    # The gate of its first failure, or "stock" if only the stock test fails it.
    stratum: str
    stratum_size: int


def draw_sample(audit: Audit, size: int) -> list[Drawn]:
    """Gates take turns, and classes of operator within a gate. A larger sample begins with the smaller one."""

    def lot(entry: Entry) -> bytes:
        return hashlib.sha256(f"{audit.settings['seed']} {entry.id}".encode()).digest()

    strata: dict[str, dict[str | None, list[Entry]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    seen = set()
    for entry in sorted((entry for entry in audit.entries if entry.is_disputed), key=lot):
        if entry.pair not in seen:
            seen.add(entry.pair)
            failures = entry.reading.own.failures
            strata[failures[0].gate if failures else "stock"][entry.operator_class].append(entry)
    queues = {name: _in_turn(classes.values()) for name, classes in strata.items()}
    stratum_of = {entry.pair: name for name, queue in queues.items() for entry in queue}
    chosen = _in_turn(queues.values())[:size]
    return [Drawn(entry, stratum_of[entry.pair], len(queues[stratum_of[entry.pair]])) for entry in chosen]


def _in_turn(queues: Iterable[list[Entry]]) -> list[Entry]:
    return [entry for turn in itertools.zip_longest(*queues) for entry in turn if entry is not None]
