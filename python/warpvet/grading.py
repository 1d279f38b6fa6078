"""What a trainer or a leaderboard takes from a report."""

import math

from warpvet.contract import LEVELS
from warpvet.report import Report

_NOT_LOADED, _FAILED, _LEAST_PASS, _MOST = 0.0, 0.1, 0.5, 4.0
# What each level that holds adds, and the most that anything which ranks below a level may add.
_STEP, _WITHIN_A_STEP = 0.1, 0.09
GIVES_NO_ANSWER = ("raises", "crash", "hang", "memory-limit", "output-flood")


def reward(report: Report, by_level: bool = False) -> float | None:
    """0 if the kernel does not load, 0.1 if it fails, and else 1 + ln(speed-up) held within 0.5 and 4.

    A pass that was not timed gets 0.5. An inconclusive verdict gets None: leave that sample out of the update.

    With `by_level`, it rises with `report.holds`, and failures are ordered among themselves. All stay below 0.5.
    """
    plain = _plain_reward(report)
    if not by_level or plain is None or report.verdict == "inconclusive" or not has_loaded(report):
        return plain
    held = 1 + LEVELS.index(report.holds) if report.holds else 0
    if report.verdict == "fail":
        # Were a kernel that leaves the work to PyTorch ranked by its answers, it would be the best of its group.
        progress = 0 if report.gates["USE-01"]["status"] == "fail" else _progress(report)
        return round(_FAILED + _STEP * held + _WITHIN_A_STEP * progress, 9)
    speed = plain - _LEAST_PASS
    if report.holds != report.level:
        # It passes by refusing other sizes, and no speed makes up for a level.
        speed *= _WITHIN_A_STEP / (_MOST - _LEAST_PASS)
    return round(_LEAST_PASS + _STEP * held + speed, 9)


def _progress(report: Report) -> float:
    """How near a failing kernel came, from 0 to 1."""
    failures = [finding for finding in report.findings if finding.severity == "fail"]
    answers = not any(one.kind in GIVES_NO_ANSWER and one.level == LEVELS[0] for one in failures)
    passed = sum(gate["status"] in ("pass", "warn") for gate in report.gates.values())
    return (answers + (report.stock_strict == "pass") + passed / len(report.gates)) / 3


def _plain_reward(report: Report) -> float | None:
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
    """Whether the time limit ended the check before it had a verdict."""
    return report.verdict == "inconclusive" and report.hindrance == "time-limit"


def is_correct(verdict: str, constant_problem: bool, stock_strict: str) -> bool:
    """The answer for a harness that knows only yes and no.

    No gate can judge a kernel on a constant problem, so the strict stock test does. No other inconclusive check counts.
    """
    return verdict == "pass" or (verdict == "inconclusive" and constant_problem and stock_strict == "pass")


def _has_answered(report: Report) -> bool:
    return report.stock_strict != "skip" or any(gate["probes"] for gate in report.gates.values())
