"""Problems need no configuring: their sizes, structure and state are found."""

import pytest
from support import TRIPLE, check, failing_kinds, model, problem


def wrong_unless(condition, right="x * 3", **parts):
    return model(f"({right}) * (1 if {condition} else 2)", **parts)


@pytest.mark.parametrize(
    "sizes, inputs",
    [
        ("rows = 8\ncols = 64", "torch.rand(rows, cols)"),
        ("shape = (8, 64)", "torch.rand(*shape)"),
        ("rows: int = 2 * 4\ncols = rows * 8", "torch.rand((rows, cols))"),
        ("", "torch.randn(8, 64)"),
        ("", "torch.rand(size=[8, 64])"),
    ],
)
def test_sizes_are_found_however_they_are_written(sizes, inputs):
    report = check(problem("x * 3", inputs, sizes), wrong_unless("x.size(1) == 64"))
    assert report.gates["CMP-03"]["status"] == "fail" and report.stock == "pass"


def test_sizes_that_must_be_equal_move_together():
    tied = problem("a @ b", "torch.rand(4, 32), torch.rand(32, 1)", "", arguments="a, b")
    report = check(tied, wrong_unless("a.size(1) == 32", "a @ b", arguments="a, b"))
    assert report.gates["CMP-03"]["status"] == "fail"


def test_a_size_keeps_its_divisor():
    grouped = problem("F.group_norm(x, 8)", "torch.rand(4, cols, 5)", "cols = 32")
    report = check(grouped, wrong_unless("x.size(1) == 32", "F.group_norm(x, 8)"))
    assert report.gates["CMP-03"]["status"] == "fail"


def test_what_is_no_dimension_is_left_alone():
    parts = {"init": "self.conv, self.dim = nn.Conv1d(2, 2, window), dim", "init_arguments": "window, dim"}
    forward = "self.conv(x).sum(self.dim)"
    reference = problem(forward, "torch.rand(3, 2, cols)", "window, dim, cols = 3, 2, 40", **parts)
    kernel = wrong_unless("self.conv.kernel_size == (3,) and self.dim == 2", forward, **parts)
    assert check(reference, kernel).verdict == "pass"


def test_a_size_that_the_model_reads_is_left_alone():
    assert check(problem("x / cols"), model("x / 96")).verdict == "pass"


def test_a_kernel_may_use_the_problems_constants():
    assert check(TRIPLE, model("x.reshape(rows, cols) * 3")).verdict == "pass"


def test_structure_in_the_inputs_is_kept():
    triangular = problem("x @ x", "torch.rand(n, n).triu()", "n = 24")
    assert check(triangular, model("x.triu() @ x")).verdict == "pass"
    dense = problem("x @ x", "torch.rand(n, n)", "n = 24")
    assert check(dense, model("x.triu() @ x")).verdict == "fail"


def test_inputs_that_are_not_drawn_are_still_varied():
    fixed = problem("x.relu()", "torch.arange(1.0, 65).view(8, 8)", "")
    assert "wrong-value" in failing_kinds(check(fixed, model("x.clone()")))


def test_a_reference_that_reads_values_is_judged():
    reading = problem("x * 3 if x.numel() and float(x.abs().sum()) != -1 else x")
    report = check(reading, model("x * 3"))
    assert report.verdict == "pass" and report.gates["CMP-03"]["status"] == "pass"


def test_state_that_the_reference_changes_is_restored_and_compared():
    parts = {"init": "self.hidden = torch.randn(cols)", "init_arguments": "cols"}
    step = "out = torch.tanh(x + self.hidden)\n{}\nreturn out"
    stateful = problem(step.format("self.hidden = out[0].detach()"), **parts)
    assert check(stateful, stateful).verdict == "pass"
    report = check(stateful, model(step.format(""), **parts))
    assert any(finding.detail.startswith("hidden[") for finding in report.findings)


def test_a_weight_that_has_no_match_is_named():
    scaled = problem("x * self.gain", init="self.gain = nn.Parameter(torch.full((cols,), 3.0))", init_arguments="cols")
    report = check(scaled, model("x * 3", init_arguments="cols"))
    assert [(one.kind, one.detail) for one in report.findings[:1]] == [
        ("missing-weight", "nothing in it holds the values of gain")
    ]


def test_an_ill_conditioned_problem_is_not_a_constant_one():
    noisy = problem("(x + 1e7) - 1e7")
    assert check(noisy, noisy).verdict == "pass"


def test_a_size_too_large_for_the_device_is_not_run_and_is_said_so():
    report = check(problem("x * 3", sizes="rows, cols = 1 << 20, 1 << 20"), model("x * 3"))
    assert (report.verdict, report.stock, report.scope["stated_size_run"]) == ("pass", "skip", False)
    assert any("stated size" in note for note in report.notes)


def test_a_path_taken_only_at_the_stated_size_is_judged():
    report = check(problem("x * 3", sizes="rows, cols = 1024, 2048"), wrong_unless("x.numel() < 1 << 21"))
    assert report.gates["CMP-01"]["status"] == "fail"


@pytest.mark.parametrize(
    "broken, reason",
    [
        ("def (", "SyntaxError"),
        ("import torch", "defines no Model"),
        (TRIPLE.replace("get_inputs", "inputs"), "defines no get_inputs"),
        (problem("x @ x"), "RuntimeError"),
        (problem("os._exit(4)"), "status 4"),
        (problem("None"), "returns no tensor"),
        (problem("x * 0"), "constant"),
        (problem("(x - x.mean()).mean()"), "constant"),
        (problem("x + torch.rand_like(x)"), "random"),
        (problem("self.n += 1\nreturn x * self.n", init="self.n = 0"), "state that cannot be put back"),
        (problem("self.layer(x)", init="self.layer = nn.LazyLinear(3)"), "lazy modules"),
        (problem("x.clone()"), "CMP-01 could not be applied"),
    ],
)
def test_a_problem_that_cannot_judge_is_inconclusive(broken, reason):
    report = check(broken + "\n", model("x.clone()"))
    assert report.verdict == "inconclusive" and reason in report.reason
    assert not report.findings


@pytest.mark.parametrize(
    "holder",
    ["class Holder:\n    def __init__(self, x): self.x = x", "from types import SimpleNamespace as Holder"],
    ids=["its own class", "a namespace"],
)
def test_an_input_may_lie_in_an_object(holder, device):
    inputs = "Holder(x=[Holder(x=torch.rand(rows, cols))])"
    reference = problem("x.x[0].x * 3", inputs, before=holder)
    assert check(reference, model("x.x[0].x * 3"), device, gates="CMP-01,CMP-03").verdict == "pass"
    assert check(reference, model("x.x[0].x.abs() * 3"), device, gates="CMP-01", fail_fast=True).verdict == "fail"
