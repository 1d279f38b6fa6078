"""Each word of a contract lifts the failure that it is about and no other, wherever it is declared."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TRIPLE, check, failing_kinds, found, model, problem

import warpvet
from warpvet.contract import declared_in, project_defaults, read_words, terms_of
from warpvet.worker.reference.promises import _fits, _folded, _inside

TWO = {"arguments": "x, table"}
TABLE = problem("x * table", "torch.rand(rows, cols), torch.rand(cols)", **TWO)
ROUNDED = problem("(x * 3).round().long()")


class Sizes:
    """Kernels that are right only at some widths."""

    MULTIPLE = "x * (2 if x.size(1) % 16 else 3)"
    BOUNDED = "x * (3 if 8 <= x.size(1) <= 100 else 2)"
    POWER = "x * (3 if x.size(0).bit_count() == 1 else 2)"


# A problem, a kernel, the gates that it fails, and the declaration that lifts that.
LIFTED = {
    "fixed": (TABLE, model("x * table[:96].abs()", **TWO), "CMP-03", {"fixed": ["table"]}),
    "by position": (TABLE, model("x * table.abs()", **TWO), "EXC-01", {"fixed": [1]}),
    "may_overwrite": (TRIPLE, model("x.mul_(3)"), "MEM-03,ORD-02", {"may_overwrite": "x"}),
    "dtypes": (TRIPLE, model("x.float() * 3"), "PRC-01,PRC-02", {"dtypes": [torch.float32]}),
    "layouts": (TRIPLE, model("x * (3 if x.is_contiguous() else 2)"), "LAY-01", {"layouts": "dense"}),
    "multiple": (TRIPLE, model(Sizes.MULTIPLE), "CMP-03", {"requires": "x.shape[1] % 16 == 0"}),
    "by a size's name": (TRIPLE, model(Sizes.BOUNDED), "CMP-03", {"requires": "8 <= cols <= 100"}),
    "one width": (TRIPLE, model(Sizes.BOUNDED), "CMP-03", {"requires": "x.size(-1) == 96"}),
    "power of two": (
        problem("x * 3", sizes="rows, cols = 32, 96"),
        model(Sizes.POWER),
        "CMP-03",
        {"requires": "is_power_of_two(x.shape[0])"},
    ),
    "range": (TRIPLE, model("assert x.min() >= 0\nreturn x.clamp(max=9) * 3"), "EXC-01", {"requires": "0 <= x < 9"}),
    "finite": (TRIPLE, model("(x * 3).nan_to_num()"), "EXC-01", {"requires": "isfinite(x)"}),
    "int_tolerance": (ROUNDED, model("(x * 3).floor().long()"), "RES-01", {"int_tolerance": 1}),
    "accept": (TRIPLE, model("torch.where(x.isnan(), 0, x * 3)"), "EXC-01", {"accept": {"lost-nan": "checked"}}),
}


@pytest.mark.parametrize("name", LIFTED)
def test_a_declaration_lifts_its_failure(name, device):
    reference, kernel, gates, words = LIFTED[name]
    assert check(reference, kernel, device, gates=f"CMP-01,{gates}", fail_fast=True).verdict == "fail"
    report = check(reference, kernel, device, gates=f"CMP-01,{gates}", **words)
    assert (report.verdict, report.contract) == ("pass", read_words(words)), str(report)
    assert not any(kind == "refusal" for _, kind in found(report))


@pytest.mark.parametrize(
    "reference, kernel, words",
    [
        (TABLE, model("x.abs() * table", **TWO), {"fixed": "table"}),
        (TABLE, model("x * table.mul_(2) / 2", **TWO), {"may_overwrite": "x"}),
        (TRIPLE, model("x * (2 if x.dtype == torch.float16 else 3)"), {"dtypes": "fp32,fp16"}),
        (TRIPLE, model("x * (3 if x.stride(1) == 1 else 2)"), {"layouts": "dense,transposed"}),
        (TRIPLE, model("x * (2 if x.size(1) % 32 else 3)"), {"requires": "x.shape[1] % 16 == 0"}),
        (TRIPLE, model("x.clamp(max=5) * 3"), {"requires": "0 <= x < 9"}),
        (ROUNDED, model("(x * 3).round().long() + 2"), {"int_tolerance": 1}),
        (TRIPLE, model("x * (3 if x.size(1) == 96 else 2)"), {"accept": "LAY-01:wrong-value=known"}),
    ],
)
def test_what_is_still_promised_is_still_judged(reference, kernel, words):
    assert check(reference, kernel, fail_fast=True, **words).verdict == "fail"


def test_a_gate_can_be_skipped():
    report = check(TRIPLE, LIFTED["layouts"][1], skip="lay-01")
    assert (report.verdict, report.gates["LAY-01"]["reason"]) == ("pass", "the contract skips it")


def test_an_accepted_finding_is_shown_with_its_reason_and_missed_when_it_has_gone():
    options = {"accept": "lost-nan=inputs are checked", "gates": "CMP-01,EXC-01"}
    (finding,) = (one for one in check(TRIPLE, LIFTED["accept"][1], **options).findings if one.kind == "lost-nan")
    assert (finding.severity, finding.accepted) == ("warn", "inputs are checked")
    report = check(TRIPLE, model("x * 3"), **options)
    assert (report.verdict, found(report)) == ("pass", {("EXC-01", "unused-accept")})


def test_the_problem_can_declare_and_the_kernel_cannot():
    declaration, kernel, gates = "CONTRACT = {'layouts': 'dense'}\n", LIFTED["layouts"][1], "CMP-01,LAY-01"
    assert check(TRIPLE + declaration, kernel, gates=gates).verdict == "pass"
    assert failing_kinds(check(TRIPLE, kernel + declaration, gates=gates)) == {"wrong-value"}
    assert check(TRIPLE + declaration, kernel, gates=gates, layouts="transposed").verdict == "fail"


def test_a_project_declares_from_the_working_folder_upwards(tmp_path, monkeypatch):
    text = "[tool.warpvet]\r\nlevel = 'general'\r\nint-tolerance = 1\r\n"
    (tmp_path / "pyproject.toml").write_text(text, encoding="utf-8-sig")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "pyproject.toml").write_text("[project]\nname = 'other'\n")
    monkeypatch.chdir(tmp_path / "inner")
    assert project_defaults() == {"level": "general", "int_tolerance": 1}
    report = check(TRIPLE + "CONTRACT = dict(level='stated')", model("x * 3"), gates="CMP-01")
    assert report.contract == {"level": "stated", "int_tolerance": 1}
    (tmp_path / "pyproject.toml").write_text("[tool.warpvet]\nfixed = 'cos'\n")
    with pytest.raises(warpvet.UsageError, match="unknown argument 'cos'.*pyproject.toml declares fixed"):
        check(TRIPLE, model("x * 3"))
    (tmp_path / "pyproject.toml").write_text("[tool.warpvet]\nlayout = 'dense'\n")
    with pytest.raises(warpvet.UsageError, match="pyproject.toml: unknown word 'layout'.* layouts"):
        project_defaults()


@pytest.mark.parametrize(
    "words, message",
    [
        ({"level": "dropin"}, "stated, general, drop-in"),
        ({"dtypes": "fp8"}, "float32, float16"),
        ({"layouts": "contiguous"}, "dense, transposed"),
        ({"skip": "CMP-01"}, "cannot be skipped"),
        ({"skip": "LAY-01", "gates": "CMP-01,LAY-01"}, "both selected and skipped"),
        ({"accept": "lost-nan"}, "needs a reason"),
        ({"accept": "wrong-value=known"}, "needs the gate"),
        ({"requires": "x.is_contiguous()"}, "its forms are"),
        ({"requires": "x.shape[1] % 0 == 0"}, "its forms are"),
        ({"fixed": "tabel"}, "'tabel'; the arguments are x, table"),
        ({"may_overwrite": 2}, "positions 0 to 1"),
        ({"may_overwrite": "grad_out"}, "grad_output stands for the incoming gradients"),
        ({"dtypes": "bf16"}, "leaves out float32"),
        ({"requires": "x.shape[1] % 64 == 0"}, "the stated size, 96, breaks"),
        ({"requires": "x.shape[2] <= 4"}, "names no axis of x"),
        ({"requires": "table > 0.5"}, "own values of table break"),
    ],
)
def test_a_bad_contract_is_bad_usage_and_says_what_was_expected(words, message):
    with pytest.raises(warpvet.UsageError, match=message):
        check(TABLE, model("x * table", **TWO), **words)


@pytest.mark.parametrize("text", ["CONTRACT = make()", "CONTRACT = {}\nCONTRACT['level'] = 'stated'", "CONTRACT = [1]"])
def test_a_contract_that_cannot_be_read_without_running_it_is_refused(text):
    with pytest.raises(warpvet.UsageError, match="CONTRACT on line"):
        declared_in(text)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(["<", "<=", ">", ">=", "=="]), st.booleans())
def test_a_condition_on_a_size_means_what_it_does_in_python(size, bound, operator, mirrored):
    text = f"{bound} {operator} x.shape[0]" if mirrored else f"x.shape[0] {operator} {bound}"
    (rule,) = terms_of({"requires": [text]}).dimensions
    assert _fits(size, rule.limits) == eval(text, {"x": torch.empty(size)})


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.sampled_from(["0 < x < 1", "x > 0", "x <= -2", "-1e4 <= x <= 0.5"]),
    st.sampled_from([torch.float32, torch.bfloat16]),
    st.integers(-6, 6),
)
def test_values_are_folded_into_their_range_and_those_inside_it_stay(text, dtype, power):
    rules = terms_of({"requires": [text]}).values
    values = (torch.linspace(-3, 3, 61) * math.pow(10, power)).to(dtype)
    folded, was_inside = _folded(values, rules), torch.stack([_inside(values, rule) for rule in rules]).all(0)
    assert all(_inside(folded, rule).all() for rule in rules) and torch.equal(folded[was_inside], values[was_inside])


def test_unique_indices_may_be_declared_though_a_misfit_repeats_one():
    examples = [torch.randn(20, 8), torch.tensor([7, 2, 19, 0, 11, 5, 13])]
    options = {"requires": "is_unique(at)", "gates": "CMP-01,CMP-03", "level": "general"}
    assert warpvet.assert_conforms(lambda x, at: x[at], lambda x, at: x[at], examples, **options).verdict == "pass"


def test_fixed_lengths_keep_their_values_while_other_sizes_change():
    def kernel(x, lengths):
        return x * 3 * (lengths.tolist() == [5, 17, 40, 9]) * (len(x) <= most_rows)

    examples = [torch.randn(3, 71), torch.tensor([5, 17, 40, 9])]
    options = {"fixed": "lengths", "gates": "CMP-01,CMP-03", "level": "general"}
    most_rows = 2**40
    warpvet.assert_conforms(kernel, lambda x, lengths: x * 3, examples, **options)
    most_rows = 3
    with pytest.raises(warpvet.ConformanceError, match="wrong-value"):
        warpvet.assert_conforms(kernel, lambda x, lengths: x * 3, examples, **options)
