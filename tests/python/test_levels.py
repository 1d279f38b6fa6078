"""Each fault is given the lowest level at which it shows, and a check at a lower level passes over it."""

import pytest
from support import TRIPLE, check, failing_kinds, model, problem, sampled

LEVELS = ["stated", "general", "drop-in"]
# Its stated size is reduced for most probes.
WIDE = problem("x * 3", sizes="rows, cols = 300, 1024")

FAULTS = {
    "none": (TRIPLE, "x * 3", None),
    "ordinary values": (TRIPLE, "(x * 3).clamp(max=30)", "stated"),
    "eval mode": (TRIPLE, "x * (3 if self.training else 2)", "stated"),
    "huge values": (TRIPLE, "torch.where(x.isfinite(), (x * 3).clamp(-2e4, 2e4), x * 3)", "general"),
    "NaN": (TRIPLE, "torch.where(x.isnan(), 0, x * 3)", "general"),
    "a NaN that the reference makes of other values": (problem("x.sqrt()"), "x.abs().sqrt()", "general"),
    "an Inf that the reference makes of its own": (
        problem("(x - x.amin()).log()"),
        "(x - x.amin()).clamp(min=1e-30).log()",
        "stated",
    ),
    "other sizes": (TRIPLE, "x * (3 if x.size(1) == 96 else 2)", "general"),
    "views": (TRIPLE, "x * (3 if x.is_contiguous() else 2)", "drop-in"),
    "other dtypes": (TRIPLE, "x.float() * 3", "drop-in"),
    "values at every size": (WIDE, "(x * 3).clamp(max=30)", "stated"),
    "values only at the quick sizes": (
        WIDE,
        "(x * 3).clamp(max=30 if x.numel() < 300 * 1024 else math.inf)",
        "general",
    ),
    "an input only at the quick sizes": (WIDE, "(x.mul_(3) + 0 if x.numel() < 300 * 1024 else x * 3)", "general"),
}


def below(level):
    return "drop-in" if level is None else [None, *LEVELS][LEVELS.index(level)]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_has_its_level_and_the_one_below_holds(name, device):
    reference, forward, level = FAULTS[name]
    report = check(reference, model(forward), device, fail_fast=True)
    assert {finding.level for finding in report.findings if finding.severity == "fail"} == {level} - {None}, str(report)
    assert (report.level, report.holds) == ("drop-in", below(level))


@pytest.mark.parametrize("name", [pytest.param(name, marks=sampled(name, 0.4)) for name in FAULTS])
@pytest.mark.parametrize("asked", LEVELS[:2])
def test_the_level_that_is_asked_for_decides(name, asked):
    reference, forward, level = FAULTS[name]
    report = check(reference, model(forward), level=asked)
    fails = level is not None and LEVELS.index(level) <= LEVELS.index(asked)
    assert (report.verdict, report.holds) == (("fail", below(level)) if fails else ("pass", asked)), str(report)
    assert report.gates["LAY-01"]["reason"] == f"it is above the level {asked}"


def test_many_faults_at_a_higher_level_do_not_hide_one_at_a_lower():
    forward = "x * (3 if x.abs().max() < 500 and self.training else 2)"
    assert check(TRIPLE, model(forward), gates="CMP-01").holds is None


def test_a_kernel_that_refuses_every_other_size_passes_and_holds_only_stated():
    report = check(TRIPLE, model("assert x.shape == (24, 96)\nreturn x * 3"))
    assert (report.verdict, report.holds) == ("pass", "stated")
    assert check(TRIPLE, model("assert x.size(1) == 96\nreturn x * 3")).holds == "drop-in"


def test_a_kernel_made_for_sizes_that_cannot_be_run_is_not_called_wrong_at_them():
    kernel, options = model("x * (3 if len(x) == 300 and x.size(1) == 1024 else 2)"), {"max_size": 2**-10}
    assert check(WIDE, kernel, level="stated", **options).verdict == "inconclusive"
    report = check(WIDE, kernel, gates="CMP-01", **options)
    assert (report.verdict, report.holds, report.findings[0].level) == ("fail", None, "general")


@pytest.mark.parametrize(
    "body, kinds",
    [
        ("return x.view(-1, 7, 11, 13) * 3", {"raises"}),
        ("return x * len(len(x))", {"raises"}),
        ("assert x.shape == (300, 8192)\nreturn x * 3", set()),
        ("assert x.shape == (300, 8192) and x.abs().sum() > 0\nreturn x * 3", set()),
    ],
    ids=["with sizes in its words", "a slip", "a refusal", "a refusal of zeros too"],
)
def test_an_exception_at_sizes_that_cannot_be_run_is_told_from_a_refusal_of_smaller_ones(body, kinds):
    wide = problem("x * 3", sizes="rows, cols = 300, 8192")
    report = check(wide, model(body), level="stated", max_size=2**-10)
    assert (report.verdict, failing_kinds(report)) == ("fail" if kinds else "inconclusive", kinds)


def test_an_exception_that_spares_only_small_sizes_is_no_refusal():
    wide = problem("x * 3", sizes="rows, cols = 300, 8192")
    kernel = model("assert x.size(1) < 3000\nreturn x * 3")
    report = check(wide, kernel, gates="CMP-01,CMP-03", max_size=2**-10)
    assert (failing_kinds(report), report.holds) == ({"raises"}, None)


def test_a_fault_that_comes_with_time_is_no_matter_of_size():
    late = model("calls.append(0)\nreturn x * (2 if len(calls) == 12 else 3)", before="calls = []")
    assert failing_kinds(check(WIDE, late, level="stated")) == {"wrong-value"}


@pytest.mark.parametrize(
    "gates, holds", [("CMP-01", "stated"), ("CMP-01,CMP-03", "general"), ("CMP-01,LAY-01", "stated")]
)
def test_a_level_whose_gates_were_not_selected_does_not_hold(gates, holds):
    report = check(TRIPLE, model("x * 3"), gates=gates)
    assert (report.verdict, report.holds) == ("pass", holds) and "only of the selected gates" in str(report)
