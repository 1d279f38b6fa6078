"""What a trainer or a leaderboard takes from a report."""

import math

from warpvet.report import Report

_FAILED, _LEAST_PASS, _MOST = 0.1, 0.5, 4.0


def reward(report: Report) -> float | None:
    """0 if the kernel does not load, 0.1 if it fails, and else 1 + ln(speed-up) held within 0.5 and 4.

    A pass that was not timed gets 0.5. An inconclusive verdict gets None: leave that sample out of the update.
    """
    if report.verdict == "inconclusive":
        return None
    if report.verdict == "fail":
        return _FAILED if has_loaded(report) else 0.0
    if report.timing is None:
        return _LEAST_PASS
    return min(_MOST, max(_LEAST_PASS, 1 + math.log(report.timing["speedup"])))


def has_loaded(report: Report) -> bool:
    return not any(finding.kind == "does-not-load" for finding in report.findings)


def counts_as_correct(verdict: str, stock: str | None) -> bool:
    """For a harness that knows only yes and no. Where we have no verdict, its own test decides."""
    return verdict == "pass" or (verdict == "inconclusive" and stock == "pass")
