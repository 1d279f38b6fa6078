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


def test_a_fault_at_a_size_of_one_still_shows():
    assert failing_kinds(judge("tl.where(rows == 1, -total, total)", most=9)) == {"wrong-value"}
