"""Hands work to the native judge: a check, its timing, or the measuring of a problem."""

import contextlib
import dataclasses
import time
from collections.abc import Callable
from typing import Any

from warpvet import _native
from warpvet.locating import add_source_lines
from warpvet.options import Options
from warpvet.programs import Program, program_of
from warpvet.protocol.messages import Question
from warpvet.report.record import Report, make_report
from warpvet.report.unreached import note_unreached
from warpvet.request import CheckFolder, ask_judge
from warpvet.sandbox.modules import imports_in
from warpvet.source import Source
from warpvet.timing import Lap, summarise


def judge_sources(
    problem: Source,
    kernel: Source,
    options: Options,
    replay: Question | None = None,
    on_gate: Callable[[str], object] = str,
    time_limit: float | None = None,
    shares_reference: bool = False,
) -> Report:
    programs = program_of(problem), program_of(kernel)
    return judge(*programs, options, kernel, replay, on_gate, time_limit, shares_reference)


def judge(
    problem: Program,
    kernel: Program,
    options: Options,
    shown: Source,
    replay: Question | None = None,
    on_gate: Callable[[str], object] = str,
    time_limit: float | None = None,
    shares_reference: bool = False,
) -> Report:
    """When its time is up the judging ends at once, and the report holds what had been found.

    `time_limit` is what is left of it, if some has been spent elsewhere. Checks that say `shares_reference` run a
    problem once for them all.
    """
    started = time.monotonic()
    limit = options.time_limit if time_limit is None else time_limit
    begun: list[str] = []

    def begin(gate: str) -> None:
        begun.append(gate)
        on_gate(gate)

    with contextlib.closing(CheckFolder()) as folder:
        request: dict[str, Any] = {"replay": replay, "time_limit": limit, "shares_reference": shares_reference}
        found = ask_judge(problem, kernel, options, begin, shared_folder=folder, **request)
        report = make_report(found, shown, options.seed, options.profile, time.monotonic() - started)
        if report.scope["device"] == "cuda":
            add_source_lines(report, problem, kernel, options, shown, limit - report.seconds, folder, shares_reference)
            report.seconds = round(time.monotonic() - started, 3)
    if report.hindrance == "time-limit" and replay is None:
        note_unreached(report, begun)
    if report.verdict == "fail" and problem.file and problem.file.stem in imports_in(shown.text):
        report.notes.append(f"a kernel may not import its problem, unless --allow-read names {problem.file.name}")
    if options.time and report.verdict == "pass":
        add_timing(report, problem, kernel, options, shown, time_limit=limit - report.seconds)
    return report


def can_be_timed(report: Report) -> bool:
    return report.scope["device"] != "sim" and bool(report.scope["stated_size_run"])


def add_timing(
    report: Report,
    problem: Program,
    kernel: Program,
    options: Options,
    shown: Source,
    profile: bool = False,
    time_limit: float | None = None,
) -> None:
    """To a pass, which becomes a failure if the kernel breaks a contract while it is timed."""
    if not can_be_timed(report):
        why = "the simulator keeps no time" if report.scope["device"] == "sim" else "the stated size was not run"
        report.notes.append(f"it was not timed: {why}")
        return
    started = time.monotonic()
    copies = report.scope["copied_weights"]
    found = ask_judge(
        problem, kernel, options, purpose="time", profile=profile, time_limit=time_limit, copies_weights=copies
    )
    report.seconds = round(report.seconds + time.monotonic() - started, 3)
    report.hindrance = found["hindrance"]
    first_cause = 1 + max((finding.cause for finding in report.findings), default=-1)
    for finding in make_report(found, shown, options.seed, options.profile, 0).findings:
        report.findings.append(dataclasses.replace(finding, cause=first_cause + finding.cause))
        report.gates[finding.gate] |= {"status": "fail", "reason": None}
    failures = sum(finding.severity == "fail" for finding in report.findings)
    # The gates have all passed, so what stops the timing leaves the kernel untimed and not unjudged.
    report.verdict = _native.verdict(failures=failures, gates_in_error=0, undecidable=False, values_judged=True)
    report.holds = None if failures else report.holds
    if found.get("kernel_laps"):
        reference, own = ([Lap(*lap) for lap in found[key]] for key in ("reference_laps", "kernel_laps"))
        report.timing = summarise(reference, own) | {"coverage": found.get("coverage")}
    elif report.verdict == "pass":
        report.notes.append(f"it was not timed: {found['reason'] or 'it broke a gate that was not selected'}")
