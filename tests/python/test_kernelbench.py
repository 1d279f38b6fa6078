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
    assert set(result.metadata) == {"hardware", "device", "holds", "warpvet", key, f"{key}_name"}


def test_an_inconclusive_check_is_not_correct_whatever_the_stock_test_says():
    result = evaluate(model("x * 3"), gates="RES-01")
    assert (result.metadata["warpvet"]["stock"], result.correctness) == ("pass", False)
    assert "CMP-01 was not selected" in result.metadata["other_error"]


LARGE = "rows, cols = 1024, 1024"
CONSTANT = problem("x.sum(-1, keepdim=True).softmax(-1)", sizes=LARGE)


@pytest.mark.parametrize(
    ("kernel", "compiled", "correct"),
    [
        (model("x.sum(-1, keepdim=True).softmax(-1)"), True, True),
        (model("x.sum(-1, keepdim=True).softmax(0)"), True, False),
        (model("x[:, :1] * 0 + 1.005"), True, False),
        (model("1 / 0"), True, False),
        ("class ModelNew(:", False, False),
    ],
)
@pytest.mark.parametrize("options", [{}, {"max_size": 2**-9}])
def test_on_a_constant_problem_only_a_right_kernel_is_correct(kernel, compiled, correct, options):
    result = evaluate(kernel, CONSTANT, **options)
    assert (result.compiled, result.correctness) == (compiled, correct)


@pytest.mark.parametrize("options", [{}, {"max_size": 2**-9}])
def test_what_kernelbench_rejects_at_its_own_tolerance_is_not_correct(options):
    options = {"gates": "CMP-01", "allow": "no-kernel,wrong-value,half-cast", **options}
    result = evaluate(model("x * 3 + 1e-3"), problem("x * 3", sizes=LARGE), **options)
    report = result.metadata["warpvet"]
    assert (report["verdict"], report["stock"]) == ("pass", "skip" if "max_size" in options else "pass")
    assert not result.correctness and "1e-4" in result.metadata["correctness_issue"]
    assert evaluate(model("x * 3 + 1e-3"), problem("x * 3", sizes=LARGE), precision="fp16", **options).correctness


def test_a_kernel_derives_from_the_problems_model_where_kernelbench_lets_it():
    reference = problem(
        "self.fc(x) * 3", init="self.fc = nn.Linear(96, 8)", sizes="rows = 24", inputs="torch.rand(rows, 96)"
    )
    child = "class ModelNew(Model):\n    def forward(self, x):\n        return self.fc(x) * {}\n"
    assert evaluate(child.format(3), reference, gates="CMP-01", measure_performance=True).runtime > 0
    wrong = evaluate(child.format("(1 / 0)"), reference)
    assert not wrong.correctness and wrong.metadata["warpvet"]["findings"][0]["line"] == 3
    assert not evaluate(child.format(3), reference, backend="triton").compiled
    assert not evaluate("other = Model", reference).compiled


@pytest.mark.parametrize(
    ("signature", "given"),
    [
        ("shift=0, scale=1", "[], {'scale': 2.0}"),
        ("shift, scale=1", "[0], {'scale': 2.0}"),
        ("shift, scale", "(0, 2.0), {}"),
        ("sizes, settings", "[1, 2, 3], {'scale': 2.0}"),
    ],
)
def test_a_constructor_may_be_given_args_and_kwargs(signature, given):
    init = "self.scale = settings['scale']" if "settings" in signature else "self.scale = scale"
    reference = model("x * self.scale", init, "Model", init_arguments=signature)
    reference += f"def get_inputs():\n    return [torch.rand(4, 64)]\ndef get_init_inputs():\n    return [{given}]\n"
    kernel = model("x * self.scale", init + "\nassert self.scale == 2", init_arguments=signature)
    assert evaluate(kernel, reference, gates="CMP-01").correctness


def test_a_size_among_the_kwargs_varies_like_any_other():
    parts = {"init": "self.fc = nn.Linear(cols, 8)", "init_arguments": "cols"}
    reference = problem("self.fc(x)", **parts).replace("return [cols]", "return [[], {'cols': cols}]")
    assert check(reference, model("self.fc(x)", **parts), gates="CMP-01,CMP-03").verdict == "pass"
    skips_tail = model("self.fc(x) if x.shape[1] % 32 == 0 else self.fc(x) * 2", **parts)
    assert check(reference, skips_tail, gates="CMP-01,CMP-03").verdict == "fail"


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
