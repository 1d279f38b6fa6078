"""A Blackwell card has sm_80's kernels until it has passed, and then its own. Here the simulator is that card."""

import sys
from unittest import mock

import pytest
from running import MEMBERS, device_of, watching

from warpvet import UsageError, _recurrence, cli, ops, selftest
from warpvet._recurrence import Chunking
from warpvet.ops import _backends, _passes
from warpvet.ops._samples import sample

CARD = 100, "the simulator"
COMMAND = ["selftest", "--device", "sim", "--arch", "sm_100a"]


@pytest.fixture(autouse=True)
def kernels():
    device_of("sim:sm_100a")


def kernels_chosen():
    """For CARD, with no back end forced."""
    chosen = f"sim 100 {_backends.chunking_for(*CARD, '').name}"
    with watching("sim:sm_100a") as watcher, mock.patch.object(_backends, "choose", lambda *_: chosen):
        with mock.patch.object(_passes, "_warned", set()) as warned:
            ops.chunk_delta_rule(**sample("delta_rule", (1, 70, 1, 64, 64)))
    (scan,) = {launch.ptx for launch, _ in watcher.launches if launch.name == "forward_scan"}
    return "tcgen05" in scan, " ".join(warned)


def broken_child(monkeypatch, change):
    """The real child, after `change`."""
    script = f"import os, sys, time\nfrom warpvet.ops import _simulator, _trial\n{change}\n_trial.main(*sys.argv[1:])"
    monkeypatch.setattr(selftest, "_CHILD", [sys.executable, "-c", script])


def test_a_pass_is_remembered_for_that_card_and_driver(capsys):
    has_its_own, warning = kernels_chosen()
    assert not has_its_own and "run `warpvet selftest`" in warning
    assert cli.main(COMMAND) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(",")[0] for line in lines[1:]] == [*(f"chunk_{member}" for member in MEMBERS), "PASSED"]
    assert kernels_chosen() == (True, "")
    assert _backends.chunking_for(100, "the simulator, with another driver", "") == Chunking.unproven


# The token kernel would redo a head whose results are NaN, and so hide the first.
NO_PRODUCTS = """real = _simulator.Simulator.launch
left_out = "prepare", "forward_scan"
_simulator.Simulator.launch = lambda self, image, name, *rest: name in left_out or real(self, image, name, *rest)"""
WRONG_SIGN = """real = _simulator.load
def load(image):
    ptx = real(image)[1].replace("neg.f32", "abs.f32")
    return _simulator._native.SimModule(ptx), ptx
_simulator.load = load"""


@pytest.mark.parametrize(
    "change, message",
    [
        pytest.param(NO_PRODUCTS, "FAILED  7 wrong", id="nan"),
        pytest.param(WRONG_SIGN, "over 5e-03", id="wrong", marks=pytest.mark.slow),
        pytest.param("_trial._run = lambda *_: os._exit(9)", "it ended with status 9", id="crash"),
        pytest.param(
            "_trial._run = lambda *_: time.sleep(999)", "no result within 30 s", id="hang", marks=pytest.mark.slow
        ),
    ],
)
def test_a_failure_takes_back_an_earlier_pass(change, message, monkeypatch, capsys):
    selftest._remember(CARD, True)
    assert kernels_chosen()[0]
    broken_child(monkeypatch, change)
    assert cli.main([*COMMAND, "--timeout", "30" if "sleep" in change else "600"]) == 1
    assert message in capsys.readouterr().out
    has_its_own, warning = kernels_chosen()
    assert not has_its_own and "run `warpvet selftest`" in warning


def test_a_full_gpu_leaves_an_earlier_pass(monkeypatch):
    selftest._remember(CARD, True)
    broken_child(monkeypatch, "_trial._run = lambda *_: sys.exit('CUDA out of memory')")
    assert cli.main(COMMAND) == 3 and kernels_chosen()[0]


def test_a_device_that_is_not_there_is_no_verdict(capsys):
    assert cli.main(["selftest", "--device", "cuda:999"]) == 3
    assert capsys.readouterr().out.startswith("COULD NOT RUN")


def test_only_blackwell_waits_and_forcing_overrides_it():
    assert [_recurrence.awaits_self_test(capability, "") for capability in (80, 90, 100, 103, 120)] == [0, 0, 1, 1, 0]
    assert _backends.chunking_for(*CARD, "sm_100a") == _backends.chunking_for(103, "", "sm_100a") == Chunking.allowed
    assert _backends.chunking_for(*CARD, "portable") == Chunking.off
    assert _backends.chunking_for(*CARD, "sm_80") == Chunking.allowed
    assert {_backends.name_for(capability) for capability in (80, 86, 89, 120, 121)} == {"sm_80"}
    with pytest.raises(UsageError, match="needs compute capability 9.0, and the GPU has 10.0"):
        _backends.chunking_for(*CARD, "sm_90a")
