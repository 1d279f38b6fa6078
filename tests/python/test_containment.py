"""A kernel that misbehaves fails with its cause named, and harms nothing else."""

import pytest
from support import TRIPLE, check, failing_kinds, found, model


@pytest.mark.parametrize(
    "source, cause",
    [
        ("class ModelNew(:\n", "SyntaxError"),
        ("import no_such_module\n", "No module named 'no_such_module'"),
        ("import torch\n", "defines no class ModelNew"),
        ("", "holds no code"),
        ("x = 1\n", "defines no class ModelNew"),
        ("x = '\0'\n", "null bytes"),
        ("import sys\nsys.exit(0)\n", "exit(0)"),
        ("import os\nos._exit(0)\n", "exited with status 0"),
        ("while True:\n    pass\n", "no answer after 2 s"),
    ],
)
def test_a_kernel_that_does_not_load_fails(source, cause):
    report = check(TRIPLE, source, timeout=2)
    assert report.verdict == "fail" and found(report) == {("CMP-01", "does-not-load")}
    assert cause in report.findings[0].detail


@pytest.mark.parametrize(
    "forward, kind, cause",
    [
        ("x.no_such_method()", "raises", "AttributeError"),
        ("sys.exit(0)", "crash", "exit(0)"),
        ("os._exit(0)", "crash", "status 0"),
        ("os.kill(os.getpid(), 11)", "crash", "Segmentation fault"),
        ("print('last words') or os.abort()", "crash", "last words"),
        ("time.sleep(1000)", "hang", "no answer"),
        ("[print('x' * 60000) for _ in iter(int, 1)]", "output-flood", "64 MiB"),
        ("[time.sleep(0.01) or torch.ones(1 << 24) for _ in range(100)]", "memory-limit", "the limit is 1.5 GiB"),
        ("None", "wrong-shape", "the kernel 0"),
        ("x * 3, x", "wrong-shape", "the kernel 2"),
    ],
)
def test_a_call_that_gives_no_answer_fails(forward, kind, cause):
    report = check(TRIPLE, model(forward), timeout=2 if kind == "hang" else 30, memory=1.5)
    finding = next(one for one in report.findings if one.kind == kind)
    assert report.verdict == "fail" and cause in finding.detail and report.stock == "fail"


def test_an_exception_names_its_line():
    (finding,) = check(TRIPLE, model("y = x * 3\nreturn y.no_such_method()")).findings
    assert finding.source_line == "return y.no_such_method()"


def test_a_constructor_that_raises_fails():
    assert failing_kinds(check(TRIPLE, model("x * 3", init_arguments="missing"))) == {"raises"}


@pytest.mark.parametrize("misdeed, kind", [("os.abort()", "crash"), ("time.sleep(1000)", "hang")])
def test_a_crash_or_hang_ends_one_probe_only(misdeed, kind):
    report = check(TRIPLE, model(f"{misdeed} if x.dtype == torch.bfloat16 else x * 3"), timeout=3)
    assert found(report) == {("PRC-01", kind)}
    assert all(report.gates[gate]["status"] == "pass" for gate in ("CMP-01", "EXC-01", "LAY-01"))


def test_a_kernel_may_not_pick_among_values():
    picky = model("assert not x.isnan().any()\nreturn x * 3")
    assert found(check(TRIPLE, picky)) == {("EXC-01", "raises")}


def test_what_a_kernel_prints_is_no_part_of_the_verdict(capfd):
    assert check(TRIPLE, model("print('PASSED' * 1000) or x * 2")).verdict == "fail"
    assert capfd.readouterr() == ("", "")


def test_control_characters_are_shown_escaped():
    report = check(TRIPLE, "raise ValueError('\\x1b[2J\\x07\\u202ePASSED\\ud800')\n")
    assert "\\x1b[2J\\x07\\u202ePASSED" in str(report)
    assert all(line.isprintable() for line in str(report).split("\n"))
