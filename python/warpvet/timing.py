"""Turns the laps of both programs into a report's `timing`. docs/timing.md describes it."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

# What the outside clock cannot resolve: waking a process, and a share of the work that surrounds a call.
_LEAST_DOUBT = 20e-6
_DOUBT_IN_OVERHEAD = 0.05
_SHORTEST = 1e-7


class Lap(NamedTuple):
    """In seconds: on the word of the worker, and from the judge's request to the reply."""

    inside: float
    outside: float


def summarise(reference: Sequence[Lap], kernel: Sequence[Lap]) -> dict[str, Any]:
    """The reference is trusted, so its laps show what a lap costs beside the call."""
    overheads = [lap.outside - _claimed(lap) for lap in reference]
    overhead = statistics.median(overheads)
    scatter = statistics.median(abs(one - overhead) for one in overheads)
    resolution = _LEAST_DOUBT + _DOUBT_IN_OVERHEAD * overhead + 3 * scatter

    claimed = [_claimed(lap) for lap in kernel]
    witnessed = [max(lap.outside - overhead, _SHORTEST) for lap in kernel]
    # A busy machine only ever delays an exchange, so the quickest is the one to hold a claim to.
    confirmed = min(statistics.fmean(claimed), statistics.median(claimed)) >= min(witnessed) - resolution
    theirs, ours = _statistics([_claimed(lap) for lap in reference]), _statistics(claimed if confirmed else witnessed)
    return {
        "speedup": theirs["median"] / ours["median"],
        "kernel": ours,
        "reference": theirs,
        "clock": "inside" if confirmed else "outside",
        "resolution": 1000 * resolution,
    }


def _claimed(lap: Lap) -> float:
    return max(_SHORTEST, min(lap.inside, lap.outside)) if math.isfinite(lap.inside) else _SHORTEST


def _statistics(seconds: list[float]) -> dict[str, Any]:
    times = [1000 * one for one in seconds]
    return {
        "calls": len(times),
        "median": statistics.median(times),
        "mean": statistics.fmean(times),
        "std": statistics.pstdev(times),
        "min": min(times),
        "max": max(times),
    }
