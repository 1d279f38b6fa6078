"""The seven positive controls, which get the same `warpvet check` as any kernel."""

import shutil
from pathlib import Path

import pytest
from running import device_of
from support import failing_kinds, has_gpu

import warpvet

CONTROLS = Path(__file__).parents[2] / "examples/controls"
NAMES = ["scan", "scan_backward", "mimo_backward", "rotary_scan", "block", "block_backward", "gdn2"]
PLACES = {"sm_90a": {"arch": "sm_90a"}, "sm_100a": {"arch": "sm_100a"}, "cuda": {"device": "cuda"}}


def check(name, place, folder=CONTROLS, **options):
    if place == "cuda" and not has_gpu():
        pytest.skip("needs an NVIDIA GPU, and none was found")
    if name == "gdn2":
        device_of("sim:sm_90a")
    return warpvet.check(folder / f"problems/{name}.py", folder / f"kernels/{name}.py", **PLACES[place], **options)


def changed(folder, file, old, new):
    shutil.copytree(CONTROLS, folder, dirs_exist_ok=True)
    text = (folder / file).read_text()
    assert text.count(old) == 1
    (folder / file).write_text(text.replace(old, new))
    return folder


def is_at_an_extreme(finding):
    return finding.kind == "refusal" and any(size == 0 or size > 65535 for size in finding.probe["sizes"].values())


def assert_passes_every_gate(report):
    assert report.verdict == "pass", str(report)
    assert {gate["status"] for gate in report.gates.values()} <= {"pass", "warn"}, str(report)
    # The reference sums in another order, so it may keep an infinity where the kernel has Inf - Inf.
    # A size may be refused only where it is empty, or far past any use.
    kinds = {finding.kind for finding in report.findings if not is_at_an_extreme(finding)}
    assert kinds <= {"nonfinite-swap"}, str(report)


def marks(name, place):
    return [pytest.mark.gpu] if place == "cuda" else [] if (name, place) == ("scan", "sm_90a") else [pytest.mark.slow]


@pytest.mark.parametrize(
    ("name", "place"), [pytest.param(name, place, marks=marks(name, place)) for place in PLACES for name in NAMES]
)
def test_a_control_passes_every_gate(name, place):
    assert_passes_every_gate(check(name, place))


@pytest.mark.slow
@pytest.mark.parametrize("place", ["sm_90a", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_gdn2_passes_at_other_head_sizes(place, tmp_path):
    folder = changed(tmp_path, "problems/gdn2.py", "size**-0.5", "q.shape[3] ** -0.5")
    assert_passes_every_gate(check("gdn2", place, folder))


@pytest.mark.parametrize(
    ("name", "file", "right", "wrong", "gate", "kind"),
    [
        ("scan", "scan_gradients.py", "dh *= decay", "dh *= 0.99 * decay", "CMP-02", "wrong-gradient"),
        pytest.param(
            *("scan_backward", "scan_gradients.py", "d_skip += dy * x", "d_skip += tl.maximum(dy * x, -3e38)"),
            *("EXC-01", "lost-nan"),
            marks=pytest.mark.slow,
        ),
        pytest.param(
            *("gdn2", "gdn2.py", "v, g, b, w)[0]", "v, g, 0.9 * b.detach() + (b - 0.9 * b), w)[0]"),
            *("CMP-02", "wrong-gradient"),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_fault_in_a_controls_backward_is_found(name, file, right, wrong, gate, kind, tmp_path):
    report = check(name, "sm_90a", changed(tmp_path, f"kernels/{file}", right, wrong), gates=gate, fail_fast=True)
    assert kind in failing_kinds(report), str(report)
