"""A kernel that unrolls far is compiled once for many sizes, and is judged as Triton's own code would be."""

import pytest
from support import failing_kinds, model, problem

import warpvet

TERMS = 104
KERNEL = """
import triton
import triton.language as tl
@triton.jit
def row_sums(x, out, rows, stride, pad):
    at = tl.program_id(0) * 32 + tl.arange(0, 32)
    total = tl.zeros([32], tl.float32)
    for col in tl.static_range({terms}):
        total += tl.load(x + at * stride + col, at < rows)
    tl.store(out + at, {result}, at < rows)
"""
FORWARD = """out = x.new_empty(len(x))
built.add(row_sums[(triton.cdiv(len(x), 32),)](x, out, len(x), x.stride(0), 1).hash)
return out + (len(built) > {most})"""


def judge(result="total", terms=TERMS, most=2):
    """The kernel goes wrong once it has been given more than `most` different builds."""
    source = model(FORWARD.format(most=most), before=KERNEL.format(terms=terms, result=result) + "built = set()")
    reference = problem("x.sum(1)", "torch.rand(rows, TERMS)", f"rows, TERMS = 64, {terms}")
    return warpvet.check(
        reference, source, device="sim", gates="CMP-01,CMP-03", level="general", requires=f"x.shape[1] == {terms}"
    )


@pytest.mark.parametrize(("terms", "verdict"), [(TERMS, "pass"), (8, "fail")])
def test_only_a_kernel_that_unrolls_far_has_one_build_for_every_other_size(terms, verdict):
    report = judge(terms=terms)
    assert report.verdict == verdict, str(report)


def test_an_argument_that_is_always_one_keeps_pythons_division():
    report = judge("total * ((0 - pad) // 2 + 2)")
    assert report.verdict == "pass", str(report)


def test_an_error_in_compiling_for_a_size_of_one_still_shows():
    report = judge("total + rows.to(tl.float32) * 0", most=9)
    assert [one.kind for one in report.findings if "attribute 'to'" in one.detail] == ["refusal"], str(report)


@pytest.mark.parametrize(("promised", "kinds"), [(1, set()), (16, {"misaligned"})])
def test_a_false_hint_of_alignment_still_shows(promised, kinds):
    definition = f"""
import triton
import triton.language as tl
@triton.jit
def add_rows(x, out, stride):
    at, total = tl.arange(0, 128), tl.zeros([128], tl.float32)
    for row in tl.static_range({TERMS}):
        total += tl.load(x + tl.multiple_of(row * stride, {promised}) + at)
    tl.store(out + at, total)
"""
    kernel = model(
        "out = x.new_empty(128)\nadd_rows[(1,)](x, out, x.stride(0), num_warps=1)\nreturn out", before=definition
    )
    reference = problem("x[:, :128].sum(0)", "torch.rand(rows, cols)", f"rows, cols = {TERMS}, 129")
    report = warpvet.check(
        reference,
        kernel,
        device="sim",
        gates="CMP-01,MEM-01",
        level="stated",
        requires=f"x.shape[0] == {TERMS} and x.shape[1] == 129",
    )
    assert failing_kinds(report) == kinds and report.verdict == ("fail" if kinds else "pass"), str(report)


def test_a_fault_at_a_size_of_one_still_shows():
    assert failing_kinds(judge("tl.where(rows == 1, -total, total)", most=9)) == {"wrong-value"}
