"""KernelBench's `eval_kernel_against_ref`, with warpvet's verdict and timing. docs/harnesses.md describes it."""

import ast
import dataclasses
import os
from collections.abc import Iterable
from typing import Any

from warpvet import formats
from warpvet._native import UsageError
from warpvet.contract import with_project
from warpvet.grading import GIVES_NO_ANSWER, has_loaded, is_correct
from warpvet.judge import judge
from warpvet.options import Options
from warpvet.programs import program_of
from warpvet.report import Report
from warpvet.source import Source, read_text

__all__ = ["KernelExecResult", "eval_kernel_against_ref"]

_DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
# KernelBench imports these kernels as modules. It runs any other among the globals of its problem.
_IMPORTED_BACKENDS = ("triton", "tilelang", "cute")

# The class is changed in place, since `super(Model, self)` would find a subclass under its name.
_CAST_MODEL = """
def _warpvet_cast(model, init):
    import functools, torch
    @functools.wraps(init)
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

    It ignores `num_correct_trials`, `timing_method` and `build_dir`, which warpvet decides for itself.
    """
    place = "auto" if device is None else f"cuda:{device}" if isinstance(device, int) else str(device)
    calls = num_perf_trials if measure_performance else 0
    settings = Options.of(with_project({"device": place, "seed": seed_num, "time": calls} | options))
    pair = formats.convert(_read(original_model_src, "problem"), _read(custom_model_src, "kernel"))
    dtype = _DTYPES.get(str(precision), str(precision).removeprefix("torch."))
    if dtype not in _DTYPES.values():
        raise UsageError(f"the precision must be fp32, fp16 or bf16, not {precision}")
    problem = _followed_by(pair.problem, (_CAST_MODEL + _CAST_INPUTS).format(dtype=dtype, names=["Model"]))
    kernel = _followed_by(pair.kernel, _CAST_MODEL.format(dtype=dtype, names=["ModelNew", "Model"]))
    program = program_of(kernel)
    if str(backend).lower() not in _IMPORTED_BACKENDS and _uses_definitions_of(pair.problem.text, pair.kernel.text):
        program.code.inherited = pair.problem.text
    report = judge(program_of(problem), program, settings, kernel)
    if verbose:
        print(report)
    result = result_of(report, is_half=dtype != "float32")
    if check_for_excessive_speedup and report.timing and report.timing["speedup"] > excessive_speedup_threshold:
        result.metadata["excessive_speedup"] = True
    return result


def _read(text: Any, role: str) -> Source:
    if not isinstance(text, str):
        raise UsageError(f"the {role} must be source text, not {type(text).__name__}")
    # With no line break it would be taken for a path.
    return read_text(text + "\n", role)


def _followed_by(source: Source, code: str) -> Source:
    return dataclasses.replace(source, text=source.text + code)


def _uses_definitions_of(problem: str, kernel: str) -> bool:
    """Whether the kernel uses a class, function or import of the problem's, as `class ModelNew(Model)` does."""
    try:
        offered, nodes = ast.walk(ast.parse(problem)), list(ast.walk(ast.parse(kernel)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    given_to_all = {"torch", "nn", "F"}
    return bool((used - _defined(nodes) - given_to_all) & _defined(offered))


def _defined(nodes: Iterable[ast.AST]) -> set[str]:
    definitions = [node for node in nodes if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.alias)]
    return {(getattr(node, "asname", None) or node.name).partition(".")[0] for node in definitions}


def is_correct_in_kernelbench(verdict: str, constant_problem: bool, stock: str, stock_strict: str) -> bool:
    """A kernel that KernelBench's own comparison rejects is never correct, even if every gate passes it."""
    return is_correct(verdict, constant_problem, stock_strict) and "fail" not in (stock, stock_strict)


def result_of(report: Report, is_half: bool = False) -> KernelExecResult:
    """In a half precision KernelBench compares at 1e-2, whatever the type of the output."""
    strict = report.stock if is_half and report.stock != "skip" else report.stock_strict
    correct = is_correct_in_kernelbench(report.verdict, report.constant_problem, report.stock, strict)
    machine = {"hardware": report.scope["device_name"], "device": report.scope["device"]}
    result = KernelExecResult(has_loaded(report), correct, machine | {"holds": report.holds})
    if failure := next((finding for finding in report.findings if finding.severity == "fail"), None):
        ran = failure.kind not in GIVES_NO_ANSWER
        key = "compilation_error" if not result.compiled else "correctness_issue" if ran else "runtime_error"
        result.metadata[key] = f"[{failure.gate}] {failure.message}: {failure.detail}"
        result.metadata[f"{key}_name"] = failure.kind
    elif "fail" in (report.stock, strict):
        tolerance = "1e-2" if report.stock == "fail" else "1e-4"
        result.metadata["correctness_issue"] = f"Output mismatch: allclose at {tolerance} rejects it"
        result.metadata["correctness_issue_name"] = "correctness_issue"
    elif not correct:
        result.metadata["other_error"] = f"it could not be judged: {report.reason}"
        result.metadata["other_error_name"] = report.hindrance or "inconclusive"
    result.metadata["warpvet"] = report.to_dict()
    if report.timing and correct:
        result.runtime_stats, result.ref_runtime_stats = (
            {key: times[key] for key in ("mean", "std", "min", "max")} | {"num_trials": times["calls"]} | machine
            for times in (report.timing["kernel"], report.timing["reference"])
        )
        result.runtime, result.ref_runtime = result.runtime_stats["mean"], result.ref_runtime_stats["mean"]
    return result
