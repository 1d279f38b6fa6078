"""Kernels for the kinds of operator that public bug reports are about. Most are right, and must not be rejected."""

import json

import pytest
from support import TESTS, sampled

import warpvet

FIELD = TESTS / "field"


def runs():
    for case in json.loads((FIELD / "cases.json").read_text()):
        name = case["kernel"]
        if "device" in case:
            yield pytest.param(case, case["device"], id=name, marks=pytest.mark.slow)
        else:
            yield pytest.param(case, "sim", id=f"sim-{name}", marks=sampled(name, 0.25))
            yield pytest.param(case, "cuda", id=f"cuda-{name}", marks=pytest.mark.gpu)


@pytest.mark.parametrize("case, where", list(runs()))
def test_a_kernel_gets_its_label(case, where):
    report = warpvet.check(FIELD / case["problem"], FIELD / case["kernel"], device=where)
    if where == "sim" and "the simulator does not support" in (report.reason or ""):
        pytest.skip(report.reason)
    assert report.verdict in (("pass", "inconclusive") if case["expect"] == "not fail" else (case["expect"],)), str(
        report
    )
