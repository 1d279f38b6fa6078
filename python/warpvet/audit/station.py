"""Judges on one machine, many checks at a time. A local audit has one station, and a cluster has one on each node."""

import contextlib
import dataclasses
import functools
import itertools
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from typing import Any

from warpvet import _native
from warpvet.audit.budget import Budget
from warpvet.audit.sizing import gpu_need
from warpvet.folders import build_folder
from warpvet.judge import add_timing, can_be_timed, judge_sources
from warpvet.options import Options
from warpvet.programs import program_of
from warpvet.report import Report
from warpvet.source import Source, extract_code

HOST_MEMORY_FOR_A_JOB = 2 << 30
_LEAST_FREE_DISK = 64 << 20


class Unfit(Exception):
    """This machine can judge nothing more."""


class Lost(Exception):
    """A check came to no end, through no fault of its kernel."""


@dataclasses.dataclass(frozen=True)
class Task:
    problem: str
    kernel: str
    alone: bool = False
    # Those that differ from the station's.
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    profile: bool = False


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
            self._need = functools.lru_cache(1024)(lambda problem: gpu_need(problem, self._options.max_size))
        else:
            self._budget = Budget({device: jobs})

    def judge(self, task: Task) -> dict[str, Any] | None:
        report = self.check(task)
        return None if report is None else report.to_dict()

    def check(self, task: Task, on_gate: Callable[[str], object] = str) -> Report | None:
        """None if another check may be to blame for the result: then it must be asked again, alone.

        `on_gate` may raise, to end the check; CannotJudge keeps what has been found. It is given an empty name each
        time that the task gets the device.
        """

        def go_on(gate: str) -> None:
            if self._stopping.is_set():
                raise Lost("the work has been stopped")
            on_gate(gate)

        problem, kernel = Source("<problem>", extract_code(task.problem)), Source("<kernel>", extract_code(task.kernel))
        options = dataclasses.replace(self._options, **task.options)
        _require_disk(kernel)
        need = self._need(problem.text)
        with self._budget.reserve(need, task.alone) as lease:
            go_on("")
            untimed = dataclasses.replace(options, device=lease.device, time=0)
            report = judge_sources(problem, kernel, untimed, on_gate=go_on)
        if not report.scope["guards"]:
            raise Unfit(report.reason)
        crowded = lease.shared and report.hindrance == "shortage"
        if options.time and report.verdict == "pass" and report.hindrance != "no-worker" and not crowded:
            with self._budget.reserve(need, alone=can_be_timed(report)) as lease:
                go_on("")
                timed = dataclasses.replace(options, device=lease.device)
                add_timing(report, program_of(problem), program_of(kernel), timed, kernel, task.profile)
        _require_disk(kernel)
        if report.hindrance == "no-worker":
            raise Lost(report.reason or "a worker could not be started")
        return None if crowded else report

    def stop(self) -> None:
        """Checks that are running end at their next gate."""
        self._stopping.set()


def _require_disk(kernel: Source) -> None:
    """A compiler that cannot write fails just as it does on a wrong kernel."""
    for folder in filter(None, [tempfile.gettempdir(), build_folder(kernel.text)]):
        if shutil.disk_usage(folder).free < _LEAST_FREE_DISK:
            raise Unfit(f"the disk that holds {folder} is full")
