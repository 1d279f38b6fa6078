"""KernelGYM's request and response. Fields that mean nothing here are ignored, as its own server ignores others."""

import dataclasses
import math
import re
from typing import Any

from warpvet.formats.corpora.rows import storable
from warpvet.grading import has_loaded, is_correct, ran_out_of_time, reward
from warpvet.report import Report
from warpvet.report.brief import clip, render_brief
from warpvet.scheduling.task import Task, TimeLimit
from warpvet.serve import Refusal
from warpvet.source import is_too_long, text_of

_KINDS = {str: "a string", bool: "true or false", int: "a whole number"}
_COVERAGE = {
    "num_custom_kernels": ("own_kernels", 1),
    "num_total_kernels": ("kernels", 1),
    "custom_kernel_cuda_time_in_profiling_us": ("own_nanoseconds", 1e-3),
    "total_kernel_run_time_in_profiling_us": ("nanoseconds", 1e-3),
}


@dataclasses.dataclass(frozen=True)
class Request:
    id: str
    task: Task
    timeout: float
    force_refresh: bool
    full_report: bool


def read_field(fields: Any, name: str, kind: type, default: Any = None) -> Any:
    """With no default, it is required."""
    if not isinstance(fields, dict):
        raise Refusal(422, f"expected a JSON object, not {type(fields).__name__}")
    value = default if fields.get(name) is None else fields[name]
    if value is None:
        raise Refusal(422, f"{name} is missing")
    # KernelGYM's server takes 300.0 and "300" for 300.
    if kind is int and (digits := re.fullmatch(r"([0-9]{1,9})(\.0)?", str(value))):
        return int(digits[1])
    if type(value) is not kind:
        raise Refusal(422, f"{name} must be {_KINDS.get(kind, 'a list')}, not {value!r:.40}")
    return value


def _read_count(fields: Any, name: str, default: int, most: int) -> int:
    count: int = read_field(fields, name, int, default)
    if not 1 <= count <= most:
        raise Refusal(422, f"{name} must be from 1 to {most}, not {count!r:.40}")
    return count


def _read_text(fields: Any, name: str) -> str:
    text = read_field(fields, name, str)
    if is_too_long(text):
        raise Refusal(413, f"{name} is over the limit of 1 MiB of source")
    return text_of(text)


def read_request(fields: Any, time_limit: float = math.inf) -> Request:
    """`time_limit` is the most that the server gives a task, whatever that asks for."""
    name = storable(read_field(fields, "task_id", str))
    if not 0 < len(name) <= 100:
        raise Refusal(422, "task_id must have from 1 to 100 characters")
    for field, only in (("workflow", "kernelbench"), ("reference_backend", "pytorch")):
        if (read_field(fields, field, str, only) or only).lower() != only:
            raise Refusal(422, f"the only {field} here is {only}")
    problem, kernel = _read_text(fields, "reference_code"), _read_text(fields, "kernel_code")
    entry = read_field(fields, "entry_point", str, "Model")
    if not entry.isidentifier():
        raise Refusal(422, f"entry_point must be the name of a class, not {entry!r:.40}")
    calls = _read_count(fields, "num_perf_trials", 100, 1000)
    timed = read_field(fields, "run_performance", bool, read_field(fields, "measure_performance", bool, True))
    profile = read_field(fields, "enable_profiling", bool, False)
    timeout = min(_read_count(fields, "timeout", 300, 3600), time_limit)
    task = Task(problem, kernel, {"time": calls if timed else 0}, profile, TimeLimit(timeout), entry)
    refresh, full_report = (read_field(fields, flag, bool, False) for flag in ("force_refresh", "full_report"))
    return Request(name, task, timeout, refresh, full_report)


def no_result(status: str, code: str | None, message: str | None) -> dict[str, Any]:
    """KernelGYM's client compares the speed-up with numbers, so it is never null."""
    return {
        **{"status": status, "compiled": False, "correctness": False, "decoy_kernel": False},
        **{"speedup": 0.0, "reference_runtime": -1.0, "kernel_runtime": -1.0, "metadata": {}},
        **{"error_code": code, "error_message": message and clip(message)},
        **{"verdict": "inconclusive", "holds": None, "graded_reward": None},
    }


def _ending(report: Report, request: Request, correct: bool) -> tuple[str, str | None, str | None]:
    """KernelGYM's status and error code, and the words for the model."""
    if report.verdict == "fail":
        return "completed", "CORRECTNESS_ERROR" if has_loaded(report) else "COMPILATION_ERROR", render_brief(report)
    if ran_out_of_time(report):
        return "timeout", "TIMEOUT_ERROR", f"there was no verdict after {request.timeout:g} s"
    if correct:
        return "completed", None, None
    if report.hindrance == "shortage":
        # The machine is at fault, and this status has the client ask again.
        return "failed", "RESOURCE_ERROR", report.reason
    if report.constant_problem and report.stock_strict == "fail":
        return "completed", "CORRECTNESS_ERROR", "the output is not the reference's, which is constant"
    return "completed", "SYSTEM_ERROR", f"could not be judged: {report.reason}"


def result_of(report: Report, request: Request, by_level: bool = False) -> dict[str, Any]:
    """Trainers paste all of it into the model's next prompt, so it has the whole report only if the task asks."""
    correct = is_correct(report.verdict, report.constant_problem, report.stock_strict)
    result: dict[str, Any] = no_result(*_ending(report, request, correct)) | {
        "compiled": has_loaded(report),
        "correctness": correct,
        "decoy_kernel": report.gates["USE-01"]["status"] == "fail",
        "metadata": {"device": report.scope["device"], "gpu_name": report.scope["device_name"]},
        "verdict": report.verdict,
        "holds": report.holds,
        "graded_reward": reward(report, by_level=by_level),
    }
    if request.full_report:
        result["metadata"]["warpvet"] = report.to_dict()
    if timing := report.timing:
        result["speedup"] = timing["speedup"]
        result |= {f"{side}_runtime": timing[side]["median"] for side in ("kernel", "reference")}
        if timing["coverage"]:
            result["metadata"] |= {name: timing["coverage"][key] * unit for name, (key, unit) in _COVERAGE.items()}
    return result
