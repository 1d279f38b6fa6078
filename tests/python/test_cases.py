"""The 38 Triton kernels that all pass the stock test."""

import json

import pytest
from support import TESTS, sampled

import warpvet

CASES = json.loads((TESTS / "cases" / "cases.json").read_text())


def judge(case, **options):
    return warpvet.check(TESTS / "cases" / case["problem"], TESTS / "cases" / case["kernel"], **options)


def runs():
    for case in CASES:
        yield pytest.param(case, {"device": "cuda"}, id=f"cuda-{case['kernel']}", marks=pytest.mark.gpu)
        for arch in ("sm_90a", "sm_100a"):
            name = f"{arch}-{case['kernel']}"
            yield pytest.param(case, {"device": "sim", "arch": arch}, id=name, marks=sampled(name, 0.15))


@pytest.mark.parametrize("case, options", list(runs()))
def test_verdict(case, options):
    report = judge(case, **options)
    assert (report.verdict, report.stock) == (case["expect"], "pass"), str(report)
    failed = {name for name, gate in report.gates.items() if gate["status"] == "fail"}
    assert bool(failed & set(case["gates"])) == (case["expect"] == "fail"), str(report)


@pytest.mark.parametrize("case", CASES[::9], ids=lambda case: case["kernel"])
def test_a_triton_kernel_is_not_judged_on_the_cpu(case):
    report = judge(case, device="cpu")
    assert report.verdict == "inconclusive" and "needs a GPU" in report.reason
