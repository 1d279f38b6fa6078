"""Kernels with the kinds of fault that public bug reports are about, and their right twins."""

import json
import sys

import pytest
from support import TESTS, sampled

import warpvet

sys.path.append(str(TESTS.parent / "bench"))
from cases import has_its_label  # noqa: E402

FIELD = TESTS / "field"


def runs():
    for case in json.loads((FIELD / "cases.json").read_text()):
        name = case["kernel"]
        if "device" in case:
            yield pytest.param(case, case["device"], id=name, marks=pytest.mark.slow)
        else:
            yield pytest.param(case, "sim", id=f"sim-{name}", marks=sampled(name, 0.15))
            yield pytest.param(case, "cuda", id=f"cuda-{name}", marks=pytest.mark.gpu)


@pytest.mark.parametrize("case, where", list(runs()))
def test_a_kernel_gets_its_label(case, where):
    report = warpvet.check(FIELD / case["problem"], FIELD / case["kernel"], device=where, fail_fast=True)
    if where == "sim" and "the simulator does not support" in (report.reason or ""):
        pytest.skip(report.reason)
    assert has_its_label(case, report), str(report)
    # A kernel that is wrong only because it cannot run at all would show nothing.
    assert report.gates["CMP-01"]["probes"] > 0, str(report)
