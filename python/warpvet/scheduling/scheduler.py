"""Judges on one machine, many checks at a time, so that none is blamed for what another does."""

import dataclasses
import re
import shutil
import tempfile
import threading
from typing import Any

from warpvet import _native, sandbox
from warpvet._native import UsageError
from warpvet.contract import LEVELS, WORDS
from warpvet.folders import build_folder
from warpvet.judge import add_timing, can_be_timed, judge_sources
from warpvet.options import ARCHS, Options
from warpvet.programs import program_of
from warpvet.report import Report
from warpvet.report.record import make_report
from warpvet.scheduling.budget import Budget
from warpvet.scheduling.capacity import find_gpus, free_memory
from warpvet.scheduling.reading import read_pair
from warpvet.scheduling.sizing import GpuNeeds
from warpvet.scheduling.task import CheckLost, MachineUnusable, Task, TimeLimit
from warpvet.source import Source

_LEAST_FREE_DISK = 64 << 20
_SECONDS_BETWEEN_MEASURES = 0.1
_FIRST_PROBLEM = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x + x
def get_inputs():
    return [torch.rand(4)]
"""
# The user's contract and time limit were not meant for this problem.
_FIRST_OPTIONS = dict.fromkeys(WORDS) | {"project": {}, "gates": "RES-01", "time": 0, "time_limit": Options.time_limit}
# What a kernel may be found to do because others have taken the machine's time or memory.
_SIGNS_OF_SHORTAGE = ("hang", "memory-limit", "crash")
# A kernel that catches an error may fall back on PyTorch.
_SIGNS_OF_AN_ERROR = (*_SIGNS_OF_SHORTAGE, "raises", "does-not-load", "refusal", "no-kernel")
_OWN_ALLOCATION = re.compile(
    r"[mM]alloc|\bcuMem|cu(blas|dnn|fft|sparse|solver|rand)\w*Create|thrust|#include *\"|\bload\(\w*=?['\"]"
)


def with_device(options: dict[str, Any], has_gpu: bool) -> dict[str, Any]:
    """Settles what `auto` means, since a scheduler must know its devices."""
    device = options.get("device", "auto")
    if device == "auto":
        device = "cuda" if has_gpu and not options.get("arch") else "sim"
    return options | {"device": device} | ({"arch": options.get("arch") or ARCHS[0]} if device == "sim" else {})


class Scheduler:
    def __init__(self, options: dict[str, Any], jobs: int, unconfined: bool = False) -> None:
        """Raises UsageError if kernels cannot be confined on this machine, unless `unconfined` allows that."""
        self._options = Options.of(options)
        sandbox.require(unconfined)
        self._stopping = threading.Event()
        self._gpu_needs: GpuNeeds | None = None
        self._watcher: threading.Thread | None = None
        device = self._options.device
        if device.startswith("cuda"):
            gpus = {name: memory for name, memory in find_gpus().items() if device in ("cuda", name)}
            if not gpus:
                raise MachineUnusable(f"no GPU was found for --device {device}")
            self._budget = Budget({name: memory // 10 * 9 for name, memory in gpus.items()})
            self._gpu_needs = GpuNeeds(self._options)
            self._watcher = threading.Thread(target=self._watch_memory, args=[list(gpus)], daemon=True)
            self._watcher.start()
        else:
            # Without a GPU the budget counts jobs, and each check needs one.
            self._budget = Budget({device: jobs})

    def warm_up(self) -> None:
        """No task's time is then spent on importing PyTorch, and a machine that cannot judge takes no task."""
        self.run(Task(_FIRST_PROBLEM, _FIRST_PROBLEM, options=_FIRST_OPTIONS))

    def run(self, task: Task) -> Report | None:
        """Waits for a device, judges the task, and times it if it passes. Threads may call it at once.

        Returns None if another check may be to blame for the result. The task must then be run again, alone.
        """
        options = dataclasses.replace(self._options, **task.options)
        limit = task.time_limit or TimeLimit(options.time_limit)
        with limit.spend() as seconds:
            pair = read_pair(task, seconds)
        try:
            return self._judge(task, pair.problem, pair.kernel, options, limit)
        except UsageError as error:
            # A contract that does not fit one problem must not stop the others.
            return _unjudged(str(error), pair.kernel, options)

    def _judge(self, task: Task, problem: Source, kernel: Source, options: Options, limit: TimeLimit) -> Report | None:
        _require_disk(kernel)
        with limit.spend() as seconds:
            need = self._gpu_needs.of(problem.text, seconds) if self._gpu_needs else 1
        with self._budget.reserve(need, task.alone) as lease, limit.spend() as seconds:
            self._end_if_stopping()
            untimed = dataclasses.replace(options, device=lease.device, time=0)
            report = judge_sources(
                problem, kernel, untimed, on_gate=self._end_if_stopping, time_limit=seconds, shares_reference=True
            )
        if not report.scope["guards"] and report.hindrance != "time-limit":
            raise MachineUnusable(report.reason)
        starved = lease.shared and lease.ran_low and _may_lack_memory(report, kernel)
        if starved and not task.was_starved:
            return self.run(dataclasses.replace(task, was_starved=True))
        disturbed = starved or (lease.shared and _ran_short(report, task))
        if options.time and report.verdict == "pass" and report.hindrance != "no-worker" and not disturbed:
            with self._budget.reserve(need, alone=can_be_timed(report)) as lease, limit.spend() as seconds:
                self._end_if_stopping()
                timed = dataclasses.replace(options, device=lease.device)
                add_timing(report, program_of(problem), program_of(kernel), timed, kernel, task.profile, seconds)
        _require_disk(kernel)
        if report.hindrance == "no-worker":
            raise CheckLost(report.reason or "a worker could not be started")
        return None if disturbed else report

    def stop(self) -> None:
        """Checks that are running end at their next gate."""
        self._stopping.set()
        if self._watcher is not None:
            self._watcher.join()

    def _watch_memory(self, gpus: list[str]) -> None:
        while not self._stopping.wait(_SECONDS_BETWEEN_MEASURES):
            for gpu in gpus:
                self._budget.note_free(gpu, free_memory(gpu))

    def _end_if_stopping(self, gate: str = "") -> None:
        if self._stopping.is_set():
            raise CheckLost("the work has been stopped")


def _may_lack_memory(report: Report, kernel: Source) -> bool:
    """PyTorch raises if an allocation fails. Code that does not check its own can go wrong in any way."""
    failures = [one for one in report.findings if one.severity == "fail"]
    if report.hindrance == "shortage" or (report.verdict == "inconclusive" and not _is_only_slow(report)):
        return True
    if failures and _OWN_ALLOCATION.search(kernel.text):
        return True
    # A launch can need memory too, for its code or its threads' stacks.
    return any(one.kind in _SIGNS_OF_AN_ERROR or "out of memory" in " ".join(one.notes) for one in failures)


def _is_only_slow(report: Report) -> bool:
    """A gate that met an error of its own is not among the unreached."""
    unreached = set().union(*report.unreached.values())
    in_error = {name for name, gate in report.gates.items() if gate["status"] == "error"}
    return report.hindrance == "time-limit" and in_error <= unreached


def _ran_short(report: Report, task: Task) -> bool:
    if report.hindrance == "time-limit" and task.time_limit is None:
        # This hindrance hides an earlier shortage, and another attempt would have its whole time.
        return _shows_shortage(report)
    return report.hindrance == "shortage"


def _shows_shortage(report: Report) -> bool:
    return any(one.severity == "fail" and one.kind in _SIGNS_OF_SHORTAGE for one in report.findings)


def _unjudged(reason: str, kernel: Source, options: Options) -> Report:
    contract = options.project | options.declared()
    found = _native.unjudged(reason) | {"guards": {}, "hindrance": None, "contract": contract}
    return make_report(found | {"level": contract.get("level", LEVELS[-1])}, kernel, options.seed, options.profile, 0)


def _require_disk(kernel: Source) -> None:
    """A compiler that cannot write fails just as it does on a wrong kernel."""
    for folder in filter(None, [tempfile.gettempdir(), build_folder(kernel.text)]):
        if shutil.disk_usage(folder).free < _LEAST_FREE_DISK:
            raise MachineUnusable(f"the disk that holds {folder} is full")
