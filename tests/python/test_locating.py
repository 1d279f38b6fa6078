"""The simulator gives a GPU's findings their lines, from the code that the check has compiled."""

import contextlib
from pathlib import Path

import pytest
from support import TESTS

import warpvet
from warpvet.locating import add_source_lines
from warpvet.options import Options
from warpvet.programs import program_of
from warpvet.report.record import make_report
from warpvet.request import CheckFolder, ask_judge
from warpvet.source import Source

PROBLEM = TESTS / "cases/problems/bias_relu.py"
KERNEL = TESTS / "cases/kernels/bias_relu_tail_drops_nan.py"


@pytest.mark.parametrize("device", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_finding_a_line_compiles_nothing_again(device):
    problem, kernel = (Source(path.name, path.read_text()) for path in (PROBLEM, KERNEL))
    asked = program_of(problem), program_of(kernel), Options(device=device, gates="EXC-01")
    with contextlib.closing(CheckFolder()) as folder:
        report = make_report(ask_judge(*asked, shared_folder=folder), kernel, 0, "default", 0)
        (finding,) = report.findings
        finding.line = None
        path = Path(folder.within(""))
        compiled = set(path.rglob("*.cubin"))
        add_source_lines(report, *asked, kernel, 60, folder)
        assert compiled and set(path.rglob("*.cubin")) == compiled
    assert "tl.where(y > 0.0" in finding.source_line and not finding.file
    assert not path.exists()


@pytest.mark.gpu
def test_a_finding_on_a_gpu_has_its_line():
    (finding,) = warpvet.check(PROBLEM, KERNEL, device="cuda", gates="EXC-01").findings
    assert "tl.where(y > 0.0" in finding.source_line and "on the simulator" in finding.notes[-1]
