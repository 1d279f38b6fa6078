"""Hands one check to the native judge."""

import dataclasses
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

from warpvet.folders import build_folder, remove_folder
from warpvet.nursery import shared_nursery
from warpvet.options import Options
from warpvet.report.record import Report, make_report
from warpvet.source import Source


def judge_sources(
    problem: Source,
    kernel: Source,
    options: Options,
    replay: dict[str, Any] | None = None,
    on_gate: Callable[[str], object] = str,
) -> Report:
    def opening(source: Source) -> dict[str, Any]:
        return {"source": source.text, "search_path": [source.folder] if source.folder else []}

    return judge(opening(problem), opening(kernel), options, kernel, replay, on_gate)


def judge(
    problem: dict[str, Any],
    kernel: dict[str, Any],
    options: Options,
    shown: Source,
    replay: dict[str, Any] | None = None,
    on_gate: Callable[[str], object] = str,
) -> Report:
    started = time.monotonic()
    nursery = shared_nursery()
    folder = os.path.realpath(tempfile.mkdtemp(dir=nursery.folder))
    builds = build_folder(kernel.get("source", ""))
    common = {"op": "open", "device": options.device, "arch": options.arch}
    request = {
        "problem": problem | common | {"role": "oracle"},
        "kernel": kernel | common | {"role": "candidate", "build_folder": builds},
        "folder": folder,
        "build_folder": builds,
        "options": dataclasses.asdict(options),
        "replay": replay,
    }
    try:
        found = nursery.native.check(request, on_gate)
    finally:
        remove_folder(folder)
    nursery.has_served |= bool(found["guards"])
    if not found["guards"] and (cause := nursery.last_words()):
        found["reason"] += f": {cause}"
    return make_report(found, shown, options.seed, options.profile, time.monotonic() - started)
