"""Seeks a real fault in a kernel that warpvet rejects, by running it plainly on the inputs of the witness search.

The fault must be gross or a drift, and on an input that the kernel's contract allows.
"""

import contextlib
import dataclasses
import importlib.util
import shutil
import warnings
from pathlib import Path
from typing import Any

import torch
from ledger import Record
from mutation.running import Problem, Results, Scene
from mutation.trials import VALUES, Trial, trials_for
from mutation.witnesses import AGREES, DIFFERS, error_of
from torch import Tensor
from verdicts import Pair

import warpvet

# TF32 and a fast exponential are well within this share of a result's largest value.
_GROSS = 1e-2
# Among equal values, more than one index is right.
_TIED = {"whole", "half zeros", "zeros", "ones", "some -Inf", "-Inf first"}
_CANCELLING = "large halves that cancel"


def _cancelling(tensor: Tensor) -> Tensor:
    """Its total is small, but that of a few dozen neighbours is past the range of fp16."""
    first = torch.arange(tensor.numel()).view(tensor.shape) < tensor.numel() // 2
    return torch.where(first, 2048, -2048).to(tensor.dtype)


def _is_allowed(scene: Scene, problem: Problem, contract: dict[str, Any]) -> bool:
    trial = scene.trial
    names = dict(zip(problem.input_names, scene.inputs, strict=True)) | problem.stated | trial.numbers
    return (
        trial.dtype in contract.get("dtypes", [trial.dtype])
        and (trial.layout == "dense" or "layouts" not in contract)
        and (trial.values == "drawn" and not trial.numbers or "fixed" not in contract)
        and all(eval(condition, names) for condition in contract.get("requires", ()))
    )


def _blurred(tensor: Tensor) -> Tensor:
    """It is no fault to give NaN for an infinity."""
    return tensor.masked_fill(tensor.isinf(), torch.nan) if tensor.is_floating_point() else tensor


def _wrong_result(found: Results, expected: Results, truths: Results, may_overwrite: bool) -> str | None:
    for name, truth in truths.items():
        dtype = expected[name].dtype
        if name.startswith("incoming") or (may_overwrite and name.startswith("input")):
            continue
        if error_of(expected[name], truth) <= AGREES.get(dtype, 0):
            limit = max(_GROSS, DIFFERS.get(dtype, 0))
            if found[name].dtype != dtype or error_of(_blurred(found[name]), _blurred(truth)) > limit:
                return name
    return None


def _drifting_result(found: Results, again: Results) -> str | None:
    return next((name for name, one in found.items() if not torch.allclose(one, again[name], 0, 0, True)), None)


def _search(pair: Pair, model: type[torch.nn.Module], folder: Path) -> tuple[Trial, str] | None:
    problem = Problem(pair.problem, has_backward=True)
    stated = pair.options.get("dtypes", ["float32"])[0]
    in_half = (Trial(values=name, dtype="float16") for name in [*VALUES, _CANCELLING])
    for trial in [*trials_for(problem.stated, True, problem.elements, seed=0), *in_half]:
        if trial.hollow or trial.frozen is not None or trial.backwards > 1 or trial.config:
            continue
        # PyTorch's own answer to an empty input is often open to dispute.
        if not all(trial.numbers.values()):
            continue
        trial = dataclasses.replace(trial, dtype=stated if trial.dtype == "float32" else trial.dtype)
        try:
            scene = problem.scene(trial)
            if trial.values == _CANCELLING:
                scene.inputs = [_cancelling(one) if one.is_floating_point() else one for one in scene.inputs]
            if not _is_allowed(scene, problem, pair.options):
                continue
            found = scene.run(model, device="cuda")
            # The kernel may have no backward.
            scene.differentiates = bool(scene.incoming)
            again = found if "drift" in pair.options.get("accept", ()) else scene.run(model, device="cuda")
            expected, truths = scene.run(problem.model), scene.run(problem.model, torch.float64)
        except torch.AcceleratorError:
            raise
        except Exception:
            # Any other input may be refused.
            if trial == Trial(dtype=stated):
                raise
            continue
        if trial.values in _TIED or trial.dtype != "float32":
            truths = {name: one for name, one in truths.items() if one.is_floating_point()}
        wrong = _wrong_result(found, expected, truths, "may_overwrite" in pair.options)
        if result := wrong or _drifting_result(found, again):
            kept = {name: getattr(scene, name) for name in ("arguments", "inputs", "weights", "incoming")}
            torch.save(kept | {"result": result, "drifts": not wrong}, folder / "tensors.pt")
            return trial, result if wrong else f"{result}, from run to run,"
    return None


def seek_fault(name: str, pair: Pair, root: Path, simulated: bool) -> Record:
    """A fault's reproducer is left in a folder of its own."""
    torch.set_num_threads(1)
    (folder := root / name.replace("/", "-")).mkdir(parents=True, exist_ok=True)
    (folder / "problem.py").write_text(pair.problem)
    (folder / "kernel.py").write_text(pair.kernel)
    shutil.copy(Path(__file__).with_name("reproducer.py"), folder)
    spec = importlib.util.spec_from_file_location("kernel", folder / "kernel.py")
    assert spec and spec.loader
    with warpvet.simulated_gpu() if simulated else contextlib.nullcontext(), warnings.catch_warnings(action="ignore"):
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        found = _search(pair, module.ModelNew, folder)
    if not found:
        shutil.rmtree(folder)
    fault = found and {"input": found[0].to_dict(), "result": found[1]}
    return {"name": name, "fault": fault, "simulated": simulated}
