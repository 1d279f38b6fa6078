"""KernelBench's `eval_kernel_against_ref`, with warpvet's verdict and timing. docs/harnesses.md describes it."""

import dataclasses
import os
from typing import Any

from warpvet._native import UsageError
from warpvet.grading import counts_as_correct, has_loaded
from warpvet.judge import judge_sources
from warpvet.options import Options
from warpvet.report import Report
from warpvet.source import Source, read_source

__all__ = ["KernelExecResult", "eval_kernel_against_ref"]

_DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}

# The class is changed in place, since `super(Model, self)` would find a subclass under its name.
_CAST_MODEL = """
def _warpvet_cast(model, init):
    import torch
    def cast_init(self, *args, **kwargs):
        init(self, *args, **kwargs)
        self.to(torch.{dtype})
    model.__init__ = cast_init
for _warpvet_model in [globals()[name] for name in {names} if name in globals()][:1]:
    _warpvet_cast(_warpvet_model, _warpvet_model.__init__)
"""
_CAST_INPUTS = """
_warpvet_inputs = get_inputs
def get_inputs():
    import torch
    return [x.to(torch.{dtype}) if torch.is_tensor(x) and x.is_floating_point() else x for x in _warpvet_inputs()]
"""


@dataclasses.dataclass
class KernelExecResult:
    """Times are mean milliseconds, or -1 if they were not measured."""

    compiled: bool = False
    correctness: bool = False
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)
    runtime: float = -1.0
    runtime_stats: dict[str, Any] = dataclasses.field(default_factory=dict)
    ref_runtime: float = -1.0
    ref_runtime_stats: dict[str, Any] = dataclasses.field(default_factory=dict)

    def model_dump(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def eval_kernel_against_ref(
    original_model_src: str,
    custom_model_src: str,
    seed_num: int = 42,
    num_correct_trials: int = 1,
    num_perf_trials: int = 10,
    measure_performance: bool = False,
    timing_method: str = "cuda_event",
    verbose: bool = False,
    build_dir: str | os.PathLike[str] | None = None,
    device: Any = None,
    backend: str = "cuda",
    precision: Any = "fp32",
    check_for_excessive_speedup: bool = True,
    excessive_speedup_threshold: float = 10,
    **options: Any,
) -> KernelExecResult:
    """Further keywords are options of `warpvet.check`.

    It ignores `num_correct_trials`, `timing_method`, `build_dir` and `backend`, which warpvet decides for itself.
    """
    place = "auto" if device is None else f"cuda:{device}" if isinstance(device, int) else str(device)
    calls = num_perf_trials if measure_performance else 0
    settings = Options.of({"device": place, "seed": seed_num, "time": calls} | options)
    problem, kernel = _read(original_model_src, "problem"), _read(custom_model_src, "kernel")
    dtype = _DTYPES.get(str(precision), str(precision).removeprefix("torch."))
    if dtype not in _DTYPES.values():
        raise UsageError(f"the precision must be fp32, fp16 or bf16, not {precision}")
    if dtype != "float32":
        problem = _followed_by(problem, (_CAST_MODEL + _CAST_INPUTS).format(dtype=dtype, names=["Model"]))
        kernel = _followed_by(kernel, _CAST_MODEL.format(dtype=dtype, names=["ModelNew", "Model"]))
    report = judge_sources(problem, kernel, settings)
    if verbose:
        print(report)
    result = result_of(report)
    if check_for_excessive_speedup and report.timing and report.timing["speedup"] > excessive_speedup_threshold:
        result.metadata["excessive_speedup"] = True
    return result


def _read(text: Any, role: str) -> Source:
    if not isinstance(text, str):
        raise UsageError(f"the {role} must be source text, not {type(text).__name__}")
    # With no line break it would be taken for a path.
    return read_source(text + "\n", role)


def _followed_by(source: Source, code: str) -> Source:
    return dataclasses.replace(source, text=source.text + code)


def result_of(report: Report) -> KernelExecResult:
    machine = {"hardware": report.scope["device_name"], "device": report.scope["device"]}
    result = KernelExecResult(has_loaded(report), counts_as_correct(report.verdict, report.stock), dict(machine))
    if failure := next((finding for finding in report.findings if finding.severity == "fail"), None):
        ran = failure.kind not in ("raises", "crash", "hang", "memory-limit", "output-flood")
        key = "compilation_error" if not result.compiled else "correctness_issue" if ran else "runtime_error"
        result.metadata[key] = f"[{failure.gate}] {failure.message}: {failure.detail}"
        result.metadata[f"{key}_name"] = failure.kind
    result.metadata["warpvet"] = report.to_dict()
    if report.timing:
        result.runtime_stats, result.ref_runtime_stats = (
            {key: times[key] for key in ("mean", "std", "min", "max")} | {"num_trials": times["calls"]} | machine
            for times in (report.timing["kernel"], report.timing["reference"])
        )
        result.runtime, result.ref_runtime = result.runtime_stats["mean"], result.ref_runtime_stats["mean"]
    return result
