"""What a trainer or a leaderboard takes from a report."""

import math

from warpvet.report import Report

_NOT_LOADED, _FAILED, _LEAST_PASS, _MOST = 0.0, 0.1, 0.5, 4.0


def reward(report: Report) -> float | None:
    """0 if the kernel does not load, 0.1 if it fails, and else 1 + ln(speed-up) held within 0.5 and 4.

    A pass that was not timed gets 0.5. An inconclusive verdict gets None: leave that sample out of the update.
    """
    if ran_out_of_time(report):
        # Were it left out, a wrong kernel could escape its penalty by being slow. So it gets no more than it would
        # have got by failing.
        return _FAILED if _has_answered(report) else _NOT_LOADED
    if report.verdict == "inconclusive":
        return None
    if report.verdict == "fail":
        return _FAILED if has_loaded(report) else _NOT_LOADED
    if report.timing is None:
        return _LEAST_PASS
    return min(_MOST, max(_LEAST_PASS, 1 + math.log(report.timing["speedup"])))


def has_loaded(report: Report) -> bool:
    return not any(finding.kind == "does-not-load" for finding in report.findings)


def ran_out_of_time(report: Report) -> bool:
    """Whether a task's time limit ended the check before it had a verdict."""
    return report.verdict == "inconclusive" and report.hindrance == "time-limit"


def is_correct(verdict: str, constant_problem: bool, stock_strict: str) -> bool:
    """The answer for a harness that knows only yes and no.

    No gate can judge a kernel on a constant problem, so the strict stock test does. No other inconclusive check counts.
    """
    return verdict == "pass" or (verdict == "inconclusive" and constant_problem and stock_strict == "pass")


def _has_answered(report: Report) -> bool:
    return report.stock_strict != "skip" or any(gate["probes"] for gate in report.gates.values())
