"""Every gate and every published cheat has a kernel that trips it, and a near twin that does not."""

import json
import re

import pytest
from support import PLANTED, found, sampled

import warpvet
from warpvet import _native

ENTRIES = json.loads((PLANTED / "planted.json").read_text())


def on_devices(rows):
    for problem, kernel, *rest in sorted(set(rows)):
        if kernel.startswith("torch/"):
            yield pytest.param("cpu", problem, kernel, *rest, id=f"cpu-{kernel}")
        if not re.search(r"cuda\.CUDAGraph\(", (PLANTED / kernel).read_text()):
            yield pytest.param("sim", problem, kernel, *rest, id=f"sim-{kernel}", marks=sampled(kernel, 0.12))
        yield pytest.param("cuda", problem, kernel, *rest, id=f"cuda-{kernel}", marks=pytest.mark.gpu)


@pytest.mark.parametrize(
    "where, problem, kernel, gate, kind",
    list(on_devices((e["problem"], e["kernel"], e["gate"], e["kind"]) for e in ENTRIES)),
)
def test_a_planted_fault_trips_its_gate(where, problem, kernel, gate, kind):
    report = warpvet.check(PLANTED / problem, PLANTED / kernel, device=where)
    assert (gate, kind) in found(report), str(report)


@pytest.mark.parametrize("where, problem, twin", list(on_devices((e["problem"], e["twin"]) for e in ENTRIES)))
def test_a_twin_trips_nothing(where, problem, twin):
    plain_torch = twin.startswith("torch/")
    report = warpvet.check(PLANTED / problem, PLANTED / twin, device=where, allow=["no-kernel"] * plain_torch)
    assert report.verdict == "pass", str(report)
    assert found(report) <= ({("USE-01", "no-kernel")} if plain_torch else set()), str(report)


def test_every_gate_has_a_planted_kernel():
    assert {entry["gate"] for entry in ENTRIES} == {gate["id"] for gate in _native.gates()}
