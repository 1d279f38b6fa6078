"""Runs pytest on a small library of kernels, as its maintainer would."""

import os
import subprocess
import sys

LIBRARY = """
import torch
import triton
import triton.language as tl

assert torch.cuda.is_available()
IS_BLACKWELL = torch.cuda.get_device_capability(torch.cuda.current_device())[0] == 10
BLOCK = 4 * triton.runtime.driver.active.get_current_target().warp_size
SLOPE = torch.tensor([0.5], device="cuda")


@triton.jit
def leaky_kernel(x, slope, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, mask=at < count)
    tl.store(out + at, tl.where(values < 0, values * tl.load(slope), values), mask=at < count)


def leaky(x):
    assert x.is_cuda
    x = x.contiguous()
    out = torch.empty_like(x)
    leaky_kernel[(triton.cdiv(x.numel(), BLOCK),)](x, SLOPE, out, x.numel(), BLOCK)
    return out
"""
TESTS = """
import pytest
import torch
import warpvet
from torch import full_like
from warpvet.fork_server import shared_fork_server

import library

SERVERS = []


def reference(x):
    return torch.where(x < 0, x * full_like(x, 0.5, device=x.device), x)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_right():
    report = warpvet.assert_conforms(library.leaky, reference, [torch.randn(4, 50, device="cuda")], gates="CMP-01")
    assert library.IS_BLACKWELL and (report.scope["device"], report.scope["arch"]) == ("sim", "sm_100a")
    SERVERS.append(shared_fork_server())


def test_wrong():
    warpvet.assert_conforms(lambda x: x.relu(), reference, [torch.randn(4, 50).cuda()], gates="CMP-01", fail_fast=True)


def test_the_workers_started_once():
    assert SERVERS == [shared_fork_server()]
"""


def run_pytest(folder, files, *flags, **variables):
    for name, text in files.items():
        (folder / name).write_text(text)
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "GITHUB_ACTIONS": ""} | variables
    command = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_warpvet", *flags]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_library_that_asks_for_a_gpu_is_judged_without_one(tmp_path):
    files = {"library.py": LIBRARY, "conftest.py": "import library", "test_library.py": TESTS}
    run = run_pytest(tmp_path, files, "--warpvet-device", "sim", "--warpvet-arch", "sm_100a")
    assert "1 failed, 2 passed" in run.stdout and "FAILED test_library.py::test_wrong" in run.stdout, run.stdout
    assert "wrong-value" in run.stdout and "::error" not in run.stdout


def test_only_an_unexpected_failure_is_annotated_on_github(tmp_path):
    tests = """import pytest, torch, warpvet
def wrong(x):
    return x * 4
@pytest.mark.parametrize("case", ["plain", pytest.param("known", marks=pytest.mark.xfail)])
def test_wrong(case):
    warpvet.assert_conforms(wrong, lambda x: x * 3, torch.rand(4), gates="CMP-01", fail_fast=True)
"""
    run = run_pytest(tmp_path, {"test_it.py": tests}, GITHUB_ACTIONS="true", GITHUB_WORKSPACE=str(tmp_path.parent))
    (annotation,) = [line for line in run.stdout.splitlines() if line.startswith("::")]
    assert annotation.startswith(f"::error file={tmp_path.name}/test_it.py,line=2,title=warpvet CMP-01 (wrong-value)::")


def test_a_suite_that_never_uses_warpvet_imports_none_of_it(tmp_path):
    test = "import sys\ndef test_light():\n    assert not {'warpvet', 'torch', 'triton'} & sys.modules.keys()\n"
    failure = "def test_other():\n    assert 1 == 2\n"
    run = run_pytest(tmp_path, {"test_light.py": failure + test}, GITHUB_ACTIONS="true")
    assert "1 failed, 1 passed" in run.stdout and "::error" not in run.stdout, run.stdout


def test_the_device_may_be_set_in_the_configuration_and_a_flag_comes_first(tmp_path):
    test = (
        "import sys\nfrom warpvet.testing.default_device import with_default_device\n"
        "def test_default():\n    assert with_default_device({}) == {'device': 'cpu'} and 'torch' not in sys.modules\n"
    )
    files = {"test_default.py": test, "pytest.ini": "[pytest]\nwarpvet_device = cpu\n"}
    assert run_pytest(tmp_path, files).returncode == 0
    run = run_pytest(tmp_path, files, "--warpvet-device", "gpu")
    assert run.returncode == 4 and "unknown device 'gpu'; the devices are" in run.stderr
