"""Judges on one machine, many checks at a time. A local audit has one station, and a cluster has one on each node."""

import contextlib
import dataclasses
import functools
import itertools
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable
from typing import Any

from warpvet import _native
from warpvet.audit.budget import Budget
from warpvet.audit.sizing import gpu_need
from warpvet.folders import build_folder
from warpvet.judge import judge_sources
from warpvet.options import Options
from warpvet.report import Report
from warpvet.source import Source, extract_code

HOST_MEMORY_FOR_A_JOB = 2 << 30
_LEAST_FREE_DISK = 64 << 20
_CROWDING = re.compile(
    r"GPU is full|out of memory|OutOfMemory|ALLOC_FAILED|signal 9 |No space left|still compiling|no answer after"
)
_NO_WORKER = re.compile(r"no worker process|the process that starts workers|a worker was lost as it started")


class Unfit(Exception):
    """This machine can judge nothing more."""


class Lost(Exception):
    """A check came to no end, through no fault of its kernel."""


@dataclasses.dataclass(frozen=True)
class Task:
    problem: str
    kernel: str
    alone: bool = False


def find_gpus() -> dict[str, int]:
    """The memory of each, by its name as a device."""
    found = {}
    with contextlib.suppress(_native.CannotJudge):
        for ordinal in itertools.count():
            found[f"cuda:{ordinal}"] = _native.describe_gpu(ordinal)["memory"]
    return found


def usual_jobs() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(len(os.sched_getaffinity(0)), memory // HOST_MEMORY_FOR_A_JOB))


class Station:
    def __init__(self, options: dict[str, Any], jobs: int) -> None:
        self._options = Options.of(options)
        self._stopping = threading.Event()
        device = self._options.device
        self._need: Callable[[str], int] = lambda problem: 1
        if device.startswith("cuda"):
            gpus = {name: memory for name, memory in find_gpus().items() if device in ("cuda", name)}
            if not gpus:
                raise Unfit(f"no GPU was found for --device {device}")
            self._budget = Budget({name: memory // 10 * 9 for name, memory in gpus.items()})
            self._need = functools.lru_cache(1024)(gpu_need)
        else:
            self._budget = Budget({device: jobs})

    def judge(self, task: Task) -> dict[str, Any] | None:
        """The JSON report, or None if another check may be to blame for it: then it must be asked again, alone."""
        problem, kernel = Source("<problem>", extract_code(task.problem)), Source("<kernel>", extract_code(task.kernel))
        _require_disk(kernel)
        with self._budget.reserve(self._need(problem.text), task.alone) as lease:
            self._end_if_stopping("")
            options = dataclasses.replace(self._options, device=lease.device)
            report = judge_sources(problem, kernel, options, on_gate=self._end_if_stopping)
        if not report.scope["guards"]:
            raise Unfit(report.reason)
        _require_disk(kernel)
        reasons = [report.reason or "", *(gate["reason"] or "" for gate in report.gates.values())]
        for reason in filter(_NO_WORKER.search, reasons):
            raise Lost(reason)
        return None if lease.shared and _may_be_crowded(report, reasons) else report.to_dict()

    def stop(self) -> None:
        """Checks that are running end at their next gate."""
        self._stopping.set()

    def _end_if_stopping(self, gate: str) -> None:
        if self._stopping.is_set():
            raise Lost("the audit has stopped")


def _may_be_crowded(report: Report, reasons: list[str]) -> bool:
    starved = any(finding.kind in ("hang", "memory-limit") for finding in report.findings)
    texts = [*reasons, *(finding.detail for finding in report.findings)]
    return starved or any(map(_CROWDING.search, texts))


def _require_disk(kernel: Source) -> None:
    """A compiler that cannot write fails just as it does on a wrong kernel."""
    for folder in filter(None, [tempfile.gettempdir(), build_folder(kernel.text)]):
        if shutil.disk_usage(folder).free < _LEAST_FREE_DISK:
            raise Unfit(f"the disk that holds {folder} is full")
