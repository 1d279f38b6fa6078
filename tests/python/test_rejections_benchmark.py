"""bench/rejections.py: a sample of TorchInductor's kernels, the libraries' tables, and the search for real faults."""

import subprocess
import sys

import pytest
import torch
from support import TESTS

BENCH = TESTS.parent / "bench"
sys.path.append(str(BENCH))

from false_rejections import gems, liger  # noqa: E402
from false_rejections.faults import seek_fault  # noqa: E402
from mutation.catalogue import read_parents  # noqa: E402
from verdicts import Pair  # noqa: E402


@pytest.mark.parametrize(
    "only, count", [("inductor/(3|4)$", 2), pytest.param("inductor/1?[0-9]$", 20, marks=pytest.mark.slow)]
)
def test_a_sample_of_inductors_kernels_passes(tmp_path, only, count):
    for stage in "compile", "judge":
        command = [sys.executable, BENCH / "rejections.py", stage, "--device=sim", "--jobs=1", "--only", only]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
    assert f"{{'pass': {count}}}" in done.stdout


def test_every_reference_of_a_library_runs():
    pairs = [*liger.pairs(), *gems.pairs()]
    assert len({pair.name for pair in pairs}) == len(pairs)
    for pair in pairs:
        exec(pair.problem, names := {})
        found = names["Model"]()(*names["get_inputs"]())
        assert all(torch.isfinite(one).all() for one in (found if isinstance(found, tuple) else [found])), pair.name
        compile(pair.kernel, pair.name, "exec")


def test_a_real_fault_is_one_that_the_contract_does_not_excuse(tmp_path):
    parent = read_parents()["relu6"]
    kernel = parent.kernel.replace("Op.apply(x.contiguous())", "Op.apply(x)")

    def fault(**contract):
        contract |= {"dtypes": ["float32"], "requires": ["batch == 16 and features == 128"]}
        return seek_fault("relu6", Pair("relu6", parent.problem, kernel, contract), tmp_path, simulated=True)["fault"]

    assert fault(layouts="dense") is None
    assert "layout" in fault()["input"]
    script = "import runpy, sys, warpvet\nsys.path.insert(0, '')\nwith warpvet.simulated_gpu():\n"
    script += "    runpy.run_path('reproducer.py', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path / "relu6")
    assert "Tensor-likes are not close" in done.stderr, done.stderr
    assert "warpvet" not in (tmp_path / "relu6" / "reproducer.py").read_text()
