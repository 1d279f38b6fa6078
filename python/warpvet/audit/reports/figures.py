"""Counts an audit. The result is its JSON report, and the other formats are drawn from it."""

import math
import statistics
from collections import Counter
from typing import Any

from warpvet.audit.operators import CLASSES
from warpvet.audit.reports.entries import Audit
from warpvet.audit.reports.eval_results import fast_p
from warpvet.audit.reports.profiles import GATES, Fault, profiles_of
from warpvet.contract import LEVELS

SCHEMA = 1
VERDICTS = ("pass", "fail", "inconclusive")
# Each is a part of the one before.
_RATES = ("broken", "floor", "floor_without_exc_01")
_Z = statistics.NormalDist().inv_cdf(0.975)


def rate(count: int, of: int) -> dict[str, Any]:
    """With Wilson's 95% interval, which stays honest for few rows and near 0 or 1."""
    if of == 0:
        return {"count": 0, "of": 0, "rate": None, "low": None, "high": None}
    middle = (count + _Z**2 / 2) / (of + _Z**2)
    half = _Z * math.sqrt(count * (of - count) / of + _Z**2 / 4) / (of + _Z**2)
    shares = {"rate": count / of, "low": max(0.0, middle - half), "high": min(1.0, middle + half)}
    return {"count": count, "of": of} | {name: round(share, 6) for name, share in shares.items()}


def _count_profile(profile: str, alike: dict[Any, int], funnel: dict[str, int]) -> dict[str, Any]:
    against_stock: Counter[tuple[str | None, str]] = Counter()
    # Of the accepted rows that have a verdict.
    depths: Counter[tuple[str, int]] = Counter()
    gate_sets: Counter[tuple[frozenset[str], frozenset[str]]] = Counter()
    for (reading, stock, accepted, operator), rows in alike.items():
        outcome = reading.by_profile[profile]
        against_stock[stock, outcome.verdict] += rows
        if accepted and outcome.verdict != "inconclusive":
            failures = outcome.failures
            depths[operator, max(map(_depth, failures), default=0)] += rows
            gate_sets[frozenset([fault.gate for fault in failures]), outcome.applied - outcome.in_error] += rows

    failed: Counter[str] = Counter()
    applied: Counter[str] = Counter()
    for (failing, ran), rows in gate_sets.items():
        failed.update(dict.fromkeys(failing, rows))
        applied.update(dict.fromkeys(failing | ran, rows))

    def rates(*classes: str) -> dict[str, Any]:
        def at_least(least: int) -> int:
            return sum(rows for (name, depth), rows in depths.items() if name in classes and depth >= least)

        return {name: rate(at_least(depth), at_least(0)) for depth, name in enumerate(_RATES, start=1)}

    overall = rates(*CLASSES)
    judged = overall["broken"]["of"]
    gates = [name for name, gate in GATES.items() if gate["in_paper"] or profile != "paper"]
    return {
        "verdicts": {name: sum(rows for key, rows in against_stock.items() if key[1] == name) for name in VERDICTS},
        "funnel": funnel | {"judged": judged, "passed": judged - overall["broken"]["count"]},
        **overall,
        "gates": {gate: rate(failed[gate], applied[gate]) for gate in gates},
        "classes": {name: rates(name) for name in CLASSES},
        "stock": {stock: {ours: against_stock[stock, ours] for ours in VERDICTS[:2]} for stock in VERDICTS[:2]},
    }


def _depth(failure: Fault) -> int:
    """How many of the rates it counts in."""
    return 1 if not failure.is_tolerance_free else 2 if failure.is_about_nonfinites else 3


def _count_levels(alike: dict[Any, int]) -> dict[str, Any] | None:
    """The share that holds each, of the accepted rows with a verdict that were held to that level or a higher one."""
    if not any(reading.level for reading, *_ in alike):
        return None
    ranks: dict[str | None, int] = {None: 0} | {level: rank for rank, level in enumerate(LEVELS, start=1)}
    asked: Counter[str] = Counter()
    held: Counter[str] = Counter()
    for (reading, _, accepted, _), rows in alike.items():
        if accepted and reading.own.verdict != "inconclusive":
            asked.update(dict.fromkeys(LEVELS[: ranks[reading.level]], rows))
            held.update(dict.fromkeys(LEVELS[: ranks[reading.holds]], rows))
    return {level: rate(held[level], asked[level]) for level in LEVELS}


def count_audit(audit: Audit) -> dict[str, Any]:
    done = [entry for entry in audit.entries if entry.reading.own.verdict != "pending"]
    readable = [entry for entry in done if entry.pair is not None]
    alike = Counter((one.reading, one.stock, one.counts_as_accepted, one.operator_class) for one in done)
    funnel = {"rows": len(done), "readable": len(readable), "accepted": sum(one.counts_as_accepted for one in readable)}
    profiles = {profile: _count_profile(profile, alike, funnel) for profile in profiles_of(audit.settings)}
    return {
        "schema": SCHEMA,
        "settings": audit.settings,
        "total": len(done),
        "pending": len(audit.entries) - len(done),
        "distinct": len({entry.pair for entry in readable}),
        "disputed": sum(entry.is_disputed for entry in readable),
        "verdicts": profiles[audit.settings["profile"]]["verdicts"],
        "profiles": profiles,
        "levels": _count_levels(alike),
        "fast_p": fast_p(audit),
        "inconclusive": [
            {"id": entry.id, "readable": entry.pair is not None, "reason": entry.reason}
            for entry in done
            if entry.reading.own.verdict == "inconclusive"
        ],
        "out_of_time": [
            {"id": entry.id, "verdict": entry.reading.own.verdict, "unreached": audit.unreached[entry.pair]}
            for entry in readable
            if entry.pair in audit.unreached
        ],
    }
