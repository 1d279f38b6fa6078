"""The stand-in for KernelBench's evaluation, and the graded reward."""

import dataclasses
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TRIPLE, check, model, problem

from warpvet import UsageError, reward
from warpvet.compat.kernelbench import eval_kernel_against_ref

QUICK = {"gates": "CMP-01,EXC-01", "allow": "no-kernel"}


def evaluate(kernel, reference=TRIPLE, device="cpu", **more):
    return eval_kernel_against_ref(reference, kernel, device=device, **QUICK | more)


def test_a_right_kernel_is_timed_if_asked(device):
    place = 0 if device == "cuda" else device
    result = evaluate(model("x * 3"), device=place, measure_performance=True, excessive_speedup_threshold=1e-9)
    assert (result.compiled, result.correctness, result.metadata["excessive_speedup"]) == (True, True, True)
    assert result.runtime == result.runtime_stats["mean"] > 0 and result.ref_runtime_stats["min"] <= result.ref_runtime
    assert set(result.runtime_stats) == {"mean", "std", "min", "max", "num_trials", "hardware", "device"}
    assert json.loads(json.dumps(result.model_dump()))["metadata"]["warpvet"]["seed"] == 42


@pytest.mark.parametrize(
    ("kernel", "compiled", "key"),
    [
        ("kernel.py is no path here", False, "compilation_error"),
        (model("1 / 0"), True, "runtime_error"),
        (model("torch.where(x == x, x * 3, 0)"), True, "correctness_issue"),
    ],
)
def test_a_wrong_kernel_has_its_cause_under_kernelbenchs_key(kernel, compiled, key):
    result = evaluate(kernel, measure_performance=True)
    assert (result.compiled, result.correctness, result.runtime, result.ref_runtime) == (compiled, False, -1, -1)
    assert set(result.metadata) == {"hardware", "device", "warpvet", key, f"{key}_name"}


def test_with_no_verdict_the_stock_test_decides():
    for kernel, correct in (("x * 3", True), ("x * 4", False)):
        result = evaluate(model(kernel), gates="RES-01")
        assert (result.metadata["warpvet"]["verdict"], result.correctness) == ("inconclusive", correct)


def test_a_precision_casts_both_models_and_the_float_inputs():
    parts = {"arguments": "x, index", "init": "self.fc = nn.Linear(96, 8)"}
    reference = problem("self.fc(x)[index]", "torch.rand(rows, 96), torch.arange(3)", "rows = 24", **parts)
    body = "assert x.dtype == self.fc.weight.dtype == torch.bfloat16\nreturn self.fc(x)[index]"
    kernel = model(body, **parts).replace("super()", "super(ModelNew, self)")
    assert evaluate(kernel, reference, precision="torch.bfloat16", gates="CMP-01").correctness
    assert not evaluate(kernel, reference, gates="CMP-01").correctness


@pytest.mark.parametrize("bad", [{"precision": "fp8"}, {"device": "tpu"}, {"tolerance": 1}, {"reference": None}])
def test_bad_arguments_are_refused(bad):
    with pytest.raises(UsageError):
        evaluate(model("x * 3"), **bad)


@pytest.fixture(scope="module")
def passed():
    return check(TRIPLE, model("x * 3"), gates="CMP-01")


def test_the_reward_is_the_papers(passed):
    speedups = {0.01: 0.5, 1: 1, math.e: 2, 1000: 4}
    assert {one: reward(dataclasses.replace(passed, timing={"speedup": one})) for one in speedups} == speedups
    assert [reward(check(TRIPLE, kernel, gates="CMP-01")) for kernel in ("", model("x * 4"))] == [0, 0.1]
    assert reward(check(problem("x * 0"), model("x * 0"))) is None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(1e-9, 1e9), min_size=2, max_size=2).map(sorted))
def test_faster_never_earns_less_and_dodging_the_clock_earns_least(passed, speedups):
    slow, fast = (reward(dataclasses.replace(passed, timing={"speedup": one})) for one in speedups)
    assert 0.1 < reward(passed) <= slow <= fast <= 4
