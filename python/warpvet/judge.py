"""Hands work to the native judge: a check, its timing, or the measuring of a problem."""

import dataclasses
import os
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from warpvet import _native
from warpvet.folders import build_folder, builds_root, remove_folder
from warpvet.nursery import shared_nursery
from warpvet.options import Options
from warpvet.programs import Program, program_of
from warpvet.report.record import Report, make_report
from warpvet.sandbox.environment import values_of
from warpvet.sandbox.modules import imports_in
from warpvet.sandbox.sight import sight_of
from warpvet.source import Source
from warpvet.timing import Lap, summarise


def judge_sources(
    problem: Source,
    kernel: Source,
    options: Options,
    replay: dict[str, Any] | None = None,
    on_gate: Callable[[str], object] = str,
    time_limit: float | None = None,
) -> Report:
    return judge(program_of(problem), program_of(kernel), options, kernel, replay, on_gate, time_limit)


def judge(
    problem: Program,
    kernel: Program,
    options: Options,
    shown: Source,
    replay: dict[str, Any] | None = None,
    on_gate: Callable[[str], object] = str,
    time_limit: float | None = None,
) -> Report:
    """After `time_limit` seconds the judging ends at once, and the report holds what had been found."""
    started = time.monotonic()
    found = ask_judge(problem, kernel, options, on_gate, replay=replay, time_limit=time_limit)
    report = make_report(found, shown, options.seed, options.profile, time.monotonic() - started)
    if report.verdict == "fail" and problem.file and problem.file.stem in imports_in(shown.text):
        report.notes.append(f"a kernel may not import its problem, unless --allow-read names {problem.file.name}")
    if options.time and report.verdict == "pass":
        add_timing(report, problem, kernel, options, shown)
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
    found = ask_judge(problem, kernel, options, purpose="time", profile=profile, time_limit=time_limit)
    report.seconds = round(report.seconds + time.monotonic() - started, 3)
    report.hindrance = found["hindrance"]
    first_cause = 1 + max((finding.cause for finding in report.findings), default=-1)
    for finding in make_report(found, shown, options.seed, options.profile, 0).findings:
        report.findings.append(dataclasses.replace(finding, cause=first_cause + finding.cause))
        report.gates[finding.gate] |= {"status": "fail", "reason": None}
        report.verdict = "fail"
    if found.get("kernel_laps"):
        reference, own = ([Lap(*lap) for lap in found[key]] for key in ("reference_laps", "kernel_laps"))
        report.timing = summarise(reference, own) | {"coverage": found.get("coverage")}
    elif report.verdict == "pass":
        report.notes.append(f"it was not timed: {found['reason'] or 'it broke a gate that was not selected'}")


def ask_judge(
    problem: Program, kernel: Program, options: Options, on_gate: Callable[[str], object] = str, **more: Any
) -> dict[str, Any]:
    """The native report. `more` holds other fields of the request that src/bindings/judge.cpp reads."""
    try:
        nursery = shared_nursery()
    except OSError as error:
        reason = f"no worker process could be started: {error.strerror}"
        return _native.unjudged(reason) | {"guards": {}, "hindrance": "no-worker"}
    folder = os.path.join(nursery.folder, uuid.uuid4().hex)
    builds = build_folder(kernel.contents.get("source", ""))
    size_limit = max(1, int(options.max_size * 2**30)) if options.max_size else 0
    common = {"op": "open", "device": options.device, "arch": options.arch, "environment": values_of(options.pass_env)}

    def opening(program: Program, **fields: Any) -> dict[str, Any]:
        return program.contents | common | {"search_path": program.search_path} | fields

    def sight(program: Program, *hidden: Path | None) -> dict[str, Any]:
        other_checks = [Path(nursery.folder), builds_root()]
        granted = [*options.allow_read, *program.needs]
        return vars(sight_of(program.names, program.search_path, granted, [*other_checks, *filter(None, hidden)]))

    request = {
        "problem": opening(problem, role="oracle", size_limit=size_limit),
        "kernel": opening(kernel, role="candidate", build_folder=builds),
        "problem_sight": sight(problem),
        "kernel_sight": sight(kernel, problem.file),
        "folder": folder,
        "build_folder": builds,
        "options": dataclasses.asdict(options),
    }
    try:
        found = nursery.native.check(request | more, on_gate)
    finally:
        remove_folder(folder)
    nursery.has_served |= bool(found["guards"])
    if found["hindrance"] == "no-worker" and not found["guards"] and (cause := nursery.last_words()):
        found["reason"] += f": {cause}"
    return found
