"""A finding says where the fault is, what was different, and what to do about that."""

import re

import pytest
from support import TRIPLE, check, line_with, model, problem

KERNEL = """
import triton
import triton.language as tl

@triton.jit
def relu(x, out, count):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    values = tl.load(x + at, {load_mask})
    kept = {relu}
    tl.store(out + at, kept, {store_mask})
    {more}
"""
RIGHT = {"load_mask": "at < count", "store_mask": "at < count", "relu": "tl.where(values < 0, 0, values)", "more": ""}
LAUNCH = "x = x.contiguous()\nout = torch.empty_like(x)\nrelu[(triton.cdiv(x.numel(), 128),)](x, out, x.numel())\n"
RELU = problem("x.relu()")
FAULTS = {
    "out-of-bounds": ({"load_mask": "at <= count + 8"}, "values = tl.load"),
    "lost-nan": ({"relu": "tl.maximum(values, 0.0)"}, "kept = "),
    "unwritten": ({"store_mask": "(at < count) & (values >= 0)"}, "tl.store(out"),
    "changed-input": ({"more": "tl.store(x + at, kept, at < count)"}, "tl.store(x"),
    "wrong-value": ({"relu": "tl.where(values < 1, 0, values)"}, "tl.store(out"),
}
WHERE = ["sim", pytest.param("cuda", marks=pytest.mark.gpu)]


def first_of(report, kind):
    return next(finding for finding in report.findings if finding.kind == kind)


@pytest.mark.parametrize("where", WHERE)
@pytest.mark.parametrize("kind", FAULTS)
def test_a_finding_names_the_line(kind, where):
    change, snippet = FAULTS[kind]
    source = model(LAUNCH + "return out", before=KERNEL.format(**RIGHT | change))
    finding = first_of(check(RELU, source, where, gates="CMP-01,EXC-01,MEM-01,MEM-02,MEM-03", fail_fast=True), kind)
    assert (finding.line, finding.file) == (line_with(source, snippet), None) and snippet in finding.source_line


def test_a_nan_that_is_dropped_many_times_is_traced_to_the_first():
    clamps = {"relu": "tl.minimum(tl.maximum(values, 0.0), 9.0)"}
    again = KERNEL.format(**RIGHT | clamps).replace(
        "    tl.store", "    kept = tl.minimum(tl.maximum(kept * 2, 1.0), 7.0)\n    tl.store"
    )
    source, reference = model(LAUNCH + "return out", before=again), problem("(x.clamp(0, 9) * 2).clamp(1, 7)")
    assert first_of(check(reference, source, "sim", gates="EXC-01"), "lost-nan").line == line_with(source, "kept = ")


@pytest.mark.parametrize("where", WHERE)
def test_a_gap_that_pytorch_passes_on_is_traced_to_its_store_in_another_file(where, tmp_path):
    helper = KERNEL.format(**RIGHT | FAULTS["unwritten"][0])
    (tmp_path / "helper.py").write_text(helper)
    (tmp_path / "kernel.py").write_text(
        model(LAUNCH + "return out * 1", before="import triton\nfrom helper import relu")
    )
    finding = first_of(check(RELU, tmp_path / "kernel.py", where, gates="CMP-01,MEM-02"), "unwritten")
    assert (finding.file, finding.line) == (str(tmp_path / "helper.py"), line_with(helper, "tl.store"))
    assert finding.source_line.startswith("tl.store(out")


def test_a_fault_on_a_view_gives_its_strides_and_advice_on_them():
    finding = check(TRIPLE, model("x * (3 if x.stride(-1) == 1 else 2)"), gates="CMP-01,LAY-01").findings[0]
    assert any(re.fullmatch(r"strides: +x: \[1, \d+\]", note) for note in finding.notes)
    assert ".contiguous()" in finding.help and finding.lifted_by == 'layouts="dense"'


def test_a_nan_that_the_reference_makes_is_lifted_by_a_range():
    pair = problem("x.sqrt()"), model("x.abs().sqrt()")
    finding = check(*pair, gates="CMP-01").findings[0]
    assert finding.kind == "lost-nan" and "of finite inputs" in finding.help and finding.lifted_by.startswith("a range")
    assert check(*pair, gates="CMP-01", requires="x >= 0").verdict == "pass"


def test_the_wrong_elements_are_counted():
    kernel = model("out = (x * 3).long()\nout[-1, -3:] += x.shape == (24, 96)\nreturn out")
    finding = check(problem("(x * 3).long()"), kernel, gates="CMP-01", fail_fast=True).findings[0]
    assert "3 of 2304 elements differ" in finding.detail and finding.lifted_by == "int_tolerance=1"


def test_an_index_that_a_nan_moves_is_not_put_down_to_rounding():
    pairs = problem("x[:, :2].argmax(1)")
    kernel = model("x[:, :2].masked_fill(x[:, :2].isnan(), -torch.inf).argmax(1)")
    lifts = {finding.lifted_by for finding in check(pairs, kernel, gates="CMP-01,EXC-01").findings}
    assert lifts == {'requires="isfinite(x)"'}


BACKWARD = """
class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, gradient):
        (x,) = context.saved_tensors
        return {}
"""


@pytest.mark.parametrize(
    "backward, spoilt, level",
    [("x.data.mul_(2 * gradient)", "x", "stated"), ("gradient.contiguous().mul_(2 * x)", "grad_output", "drop-in")],
)
def test_a_backward_that_spoils_a_tensor_is_named(backward, spoilt, level):
    pair = problem("x * x"), model("Square.apply(x)", before=BACKWARD.format(backward))
    (finding,) = check(*pair, gates="CMP-01,CMP-02,MEM-03").findings
    assert (finding.detail, finding.level) == (f"input {spoilt} holds other values after the backward", level)
    assert finding.lifted_by == f'may_overwrite=["{spoilt}"]'
    assert check(*pair, gates="CMP-01,CMP-02,MEM-03", may_overwrite=spoilt).verdict == "pass"


def test_shrinking_keeps_a_large_error_large():
    kernel = model("x * (3 + 2e-8 * x.numel() ** 2 / 24)")
    finding = check(TRIPLE, kernel, gates="CMP-01", fail_fast=True).findings[0]
    assert finding.shrunk_from and float(re.search(r"([\d.e+]+) times the error", finding.detail)[1]) >= 1000
