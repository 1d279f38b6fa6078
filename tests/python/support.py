"""Small problems and kernels as source text, and what the tests ask of a report."""

import functools
import random
import textwrap
import time
from pathlib import Path

import pytest

import warpvet
from warpvet import _native

TESTS = Path(__file__).parent.parent
PLANTED = TESTS / "planted"
HEADER = "import math, os, sys, time\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


@functools.cache
def has_gpu():
    try:
        _native.describe_gpu(0)
    except _native.CannotJudge:
        return False
    return True


def sampled(name, share):
    """The marks of a slow run. A fixed share of them, chosen by name, runs in CI too."""
    return [] if random.Random(name).random() < share else [pytest.mark.slow]


def wait_until(condition):
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError("it never came about")


def model(forward, init="", name="ModelNew", arguments="x", init_arguments="", before=""):
    """`forward` is a body, or one expression to return."""
    body = textwrap.dedent(forward).strip()
    lines = [
        f"class {name}(nn.Module):",
        f"    def __init__(self, {init_arguments}):",
        textwrap.indent("super().__init__()\n" + textwrap.dedent(init).strip(), " " * 8),
        f"    def forward(self, {arguments}):",
        textwrap.indent(body if "return" in body else f"return {body}", " " * 8),
    ]
    return HEADER + textwrap.dedent(before) + "\n" + "\n".join(lines) + "\n"


def problem(forward, inputs="torch.rand(rows, cols)", sizes="rows, cols = 24, 96", init_arguments="", **parts):
    return (
        model(forward, name="Model", init_arguments=init_arguments, **parts)
        + f"{sizes}\ndef get_inputs():\n    return [{inputs}]\ndef get_init_inputs():\n    return [{init_arguments}]\n"
    )


TRIPLE = problem("x * 3")
ROWS = """
import triton
import triton.language as tl

@triton.jit
def scale(x, out, stride, step, n, FACTOR: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    at = tl.program_id(1).to(tl.int64) * 128 + tl.arange(0, 128)
    values = tl.load(x + row * stride + at * step, at < n)
    tl.store(out + row * n + at, values * FACTOR, at < n)

def scaled(x, factor):
    out = x.new_empty(x.shape)
    scale[len(x), triton.cdiv(x.size(1), 128)](x, out, *x.stride(), x.size(1), factor)
    return out

class Scale(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 3)
    backward = staticmethod(lambda context, gradient: scaled(gradient, 3))
"""


def check(problem_source, kernel_source, device="cpu", **options):
    return warpvet.check(problem_source, kernel_source, device=device, **{"allow": "no-kernel"} | options)


def found(report):
    return {(finding.gate, finding.kind) for finding in report.findings}


def failing_kinds(report):
    return {finding.kind for finding in report.findings if finding.severity == "fail"}


def line_with(source, snippet):
    return source.count("\n", 0, source.index(snippet)) + 1
