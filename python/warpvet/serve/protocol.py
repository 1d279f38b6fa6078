"""KernelGYM's request and response. Fields that mean nothing here are ignored, as its own server ignores others."""

import dataclasses
import re
from typing import Any

from warpvet.audit.rows import storable
from warpvet.audit.station import Task
from warpvet.grading import counts_as_correct, has_loaded, reward
from warpvet.report import Report
from warpvet.serve import Refusal
from warpvet.source import MOST_SOURCE_BYTES, extract_code, text_of

_KINDS = {str: "a string", bool: "true or false", int: "a whole number"}
_COVERAGE = {
    "num_custom_kernels": ("own_kernels", 1),
    "num_total_kernels": ("kernels", 1),
    "custom_kernel_cuda_time_in_profiling_us": ("own_nanoseconds", 1e-3),
    "total_kernel_run_time_in_profiling_us": ("nanoseconds", 1e-3),
}


@dataclasses.dataclass(frozen=True)
class Order:
    id: str
    task: Task
    seconds: int
    refresh: bool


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


def _read_code(fields: Any, name: str) -> str:
    data = read_field(fields, name, str).encode("utf-8", "replace")
    if len(data) > MOST_SOURCE_BYTES:
        raise Refusal(413, f"{name} is over the limit of 1 MiB of source")
    return text_of(data)


def _with_alias(text: str, entry: str, ending: str) -> str:
    return f"{extract_code(text, entry)}\nclass Model{ending}({entry}{ending}): pass\n"


def read_order(fields: Any) -> Order:
    name = storable(read_field(fields, "task_id", str))
    if not 0 < len(name) <= 100:
        raise Refusal(422, "task_id must have from 1 to 100 characters")
    for field, only in (("workflow", "kernelbench"), ("reference_backend", "pytorch")):
        if (read_field(fields, field, str, only) or only).lower() != only:
            raise Refusal(422, f"the only {field} here is {only}")
    problem, kernel = _read_code(fields, "reference_code"), _read_code(fields, "kernel_code")
    entry = read_field(fields, "entry_point", str, "Model")
    if not entry.isidentifier():
        raise Refusal(422, f"entry_point must be the name of a class, not {entry!r:.40}")
    if entry != "Model":
        problem, kernel = _with_alias(problem, entry, ""), _with_alias(kernel, entry, "New")
    calls = _read_count(fields, "num_perf_trials", 100, 1000)
    timed = read_field(fields, "run_performance", bool, read_field(fields, "measure_performance", bool, True))
    profile = read_field(fields, "enable_profiling", bool, False)
    task = Task(problem, kernel, options={"time": calls if timed else 0}, profile=profile)
    return Order(
        name, task, _read_count(fields, "timeout", 300, 3600), read_field(fields, "force_refresh", bool, False)
    )


def no_result(status: str, code: str | None, message: str | None) -> dict[str, Any]:
    """KernelGYM's client compares the speed-up with numbers, so it is never null."""
    return {
        **{"status": status, "compiled": False, "correctness": False, "decoy_kernel": False},
        **{"speedup": 0.0, "reference_runtime": -1.0, "kernel_runtime": -1.0, "metadata": {}},
        **{"error_code": code, "error_message": message, "verdict": "inconclusive", "graded_reward": None},
    }


def result_of(report: Report) -> dict[str, Any]:
    loaded = has_loaded(report)
    codes = {"pass": None, "fail": "CORRECTNESS_ERROR" if loaded else "COMPILATION_ERROR"}
    code = codes.get(report.verdict, "SYSTEM_ERROR")
    result: dict[str, Any] = no_result("completed", code, code and str(report)) | {
        "compiled": loaded,
        "correctness": counts_as_correct(report.verdict, report.stock),
        "decoy_kernel": report.gates["USE-01"]["status"] == "fail",
        "metadata": {"device": report.scope["device"], "gpu_name": report.scope["device_name"]},
        "verdict": report.verdict,
        "graded_reward": reward(report),
    }
    result["metadata"]["warpvet"] = report.to_dict()
    if timing := report.timing:
        result["speedup"] = timing["speedup"]
        result |= {f"{side}_runtime": timing[side]["median"] for side in ("kernel", "reference")}
        if timing["coverage"]:
            result["metadata"] |= {name: timing["coverage"][key] * unit for name, (key, unit) in _COVERAGE.items()}
    return result
